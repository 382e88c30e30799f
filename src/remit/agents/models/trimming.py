"""Keeps a conversation within its budget. The instructions and the task are never cut."""

from remit.agents.models.conversation import Exchange, Prompt

# No tokenizer is to hand for most models. This errs towards too many tokens for English and for code.
BYTES_A_TOKEN = 3.5

_GONE = "[This result was left out to save room. Call the tool again only if that changes nothing.]"
_LEAST_CHARS = 200


def tokens_in(prompt: Prompt) -> int:
    fixed = _size(prompt.system) + _size(prompt.task) + _size(str(prompt.tools))
    fixed += sum(_size(text) for said in prompt.earlier for text in said)
    return int((fixed + sum(map(_size_of, prompt.exchanges))) / BYTES_A_TOKEN)


def shortened(text: str, most: int) -> str:
    """The start and the end of an output say the most."""
    if (size := _size(text)) <= most:
        return text
    half = max(_LEAST_CHARS, most * len(text) // size) // 2
    return (
        text
        if 2 * half >= len(text)
        else f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    )


def trimmed(prompt: Prompt, budget: int) -> Prompt:
    """The earlier conversation goes first, then old results, then old turns. Then the latest results are shortened."""
    excess, exchanges, forgotten = (tokens_in(prompt) - budget) * BYTES_A_TOKEN, list(prompt.exchanges), 0
    while excess > 0 and forgotten < len(prompt.earlier):
        excess -= sum(map(_size, prompt.earlier[forgotten]))
        forgotten += 1
    prompt = prompt._replace(earlier=prompt.earlier[forgotten:])
    if excess <= 0 or not exchanges:
        return prompt
    for at, old in enumerate(exchanges[:-1]):
        if excess > 0:
            emptied = [each._replace(text=min(each.text, _GONE, key=len)) for each in old.results]
            exchanges[at] = old._replace(results=emptied)
            excess -= _size_of(old) - _size_of(exchanges[at])
    dropped = 0
    while excess > 0 and dropped < len(exchanges) - 1:
        excess -= _size_of(exchanges[dropped])
        dropped += 1
    if excess > 0:
        results = exchanges[-1].results
        room = max(0, int(sum(_size(each.text) for each in results) - excess)) // len(results)
        exchanges[-1] = exchanges[-1]._replace(
            results=[each._replace(text=shortened(each.text, room)) for each in results]
        )
    note = f"\n\n[Your first {dropped} turns were left out to save room. What they did is done.]" * bool(dropped)
    return prompt._replace(task=prompt.task + note, exchanges=exchanges[dropped:])


def _size_of(exchange: Exchange) -> int:
    return _size(exchange.reply.text) + sum(_size(each.text) + _size(each.call.text) + 40 for each in exchange.results)


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
