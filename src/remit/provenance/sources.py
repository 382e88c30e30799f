"""The explicit form of provenance: a caller cites where each value came from, and one bad source denies the call."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from remit.authority.intents import IntentTerms
from remit.authority.records import TRUSTED_ORIGINS, Origin, Source
from remit.core import fields
from remit.core.calls import Call, digest_of_value
from remit.core.decisions import Decision, Verdict
from remit.core.effects import Effect, Kind
from remit.effects.tools import Findings

# For the JSON Pointer of an argument, the ids of its sources.
Citations = Mapping[str, Sequence[str]]

_CITE = "Use the value that the user or a trusted system gave, and cite that source."


def judge_sources(
    call: Call,
    findings: Findings,
    citations: Citations,
    intent: IntentTerms | None,
    find: Callable[[str], Source | None],
) -> tuple[list[Decision], dict[str, Origin]]:
    """Return the denials, and the origin of each argument that was cited soundly.

    `find` returns a source only if it is in force for this session and task.
    """
    accepted = dict(_demands(call, findings, intent))
    denials, origins = [], {}
    for pointer in dict.fromkeys([*accepted, *citations]):
        sources = [find(name) for name in citations.get(pointer, ())]
        fault = _fault(sources, fields.at_pointer(call.arguments, pointer), accepted.get(pointer, TRUSTED_ORIGINS))
        if fault:
            effects = tuple(value.effect for value in findings.values if value.pointer == pointer)
            reason = f"The value of `{pointer[1:]}` {fault[1]}"
            about = effects or (Effect(Kind.TOOL, call.tool),)
            denials.append(Decision(Verdict.DENY, f"source.{fault[0]}", reason, _CITE, about))
        elif sources[0]:
            origins[pointer] = sources[0].origin
    return denials, origins


def _demands(call: Call, findings: Findings, intent: IntentTerms | None) -> Iterator[tuple[str, frozenset[Origin]]]:
    if intent and intent.sources == "required":
        yield from ((value.pointer, TRUSTED_ORIGINS) for value in findings.values)
    if intent:
        yield from ((each.pointer, rule.sources) for rule, each in intent.rules_for(call) if rule.sources is not None)


def _fault(sources: list[Source | None], value: object, accepted: frozenset[Origin]) -> tuple[str, str] | None:
    if not sources:
        return "missing", "needs a source, and none is cited"
    digest = digest_of_value(value)
    for source in sources:
        if source is None:
            return "scope", "cites a source that is not in force for this session and task"
        if source.digest != digest:
            return "content", "is not the one that its source gave"
        if source.origin not in accepted:
            return "not-allowed", f"came from a source that is not trusted for it ({source.origin})"
    return None
