"""What a reply cost, in US dollars."""

from remit.agents.models.conversation import Model, Usage

_MILLION = 1_000_000


def cost_of(model: Model, usage: Usage) -> float | None:
    """The provider's own figure comes first, then the project's prices, then a published list. None is not known."""
    settings = model.settings
    if usage.cost is not None:
        return usage.cost
    if settings.input_price is not None and settings.output_price is not None:
        return (usage.input * settings.input_price + usage.output * settings.output_price) / _MILLION
    if settings.provider in ("ollama", "vllm", "llama.cpp"):
        return 0 if model.is_local else None
    import genai_prices  # Its list takes a while to load, and is needed only once a run has ended.

    try:
        counts = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        provider = "google" if settings.provider == "gemini" else settings.provider
        return float(genai_prices.calc_price(counts, settings.model, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return 0 if model.is_local else None
