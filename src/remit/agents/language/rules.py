"""An agent's policy blocks: compiling them for the gate, and replacing them in the file."""

import heapq
import re
from itertools import islice

from remit.agents.language.conditions import RuleCompiler
from remit.agents.language.declarations import parse_tree
from remit.agents.language.errors import BOM, Document, SourceError, quoted
from remit.agents.language.source import Agent, PolicyBlock, Source, parse
from remit.agents.language.tokens import tokenize
from remit.core import limits
from remit.core.calls import digest_of
from remit.policy.inline import Block, InlineRules, Rule

_MOST_PROBLEMS = 10_000
_LINE_START = re.compile(r"(?:\r\n?|\n)([ \t]*)(?=([\r\n])?)")
_MARGIN = re.compile(r"[ \t]*")


def compile_rules(source: Source, agent: Agent | None) -> InlineRules:
    """Return the top-level blocks and the agent's, or raise `SourceError` at the first that cannot be enforced."""
    blocks, problems = _compile(source, agent, RuleCompiler(source.document))
    if problems:
        raise problems[0]
    return InlineRules(
        blocks, {"agent": agent.name if agent else "", "file": source.name, "digest": digest_of(source.text)}
    )


def file_problems(source: Source) -> list[SourceError]:
    """Return the problems of the top-level blocks and of every agent's, each once. A very long list is cut short."""
    compiler, agents = RuleCompiler(source.document), [None, *(each for each in source.agents if each.policies)]
    problems = (each for agent in agents for each in _compile(source, agent, compiler)[1])
    found = {each.problem: each for each in islice(problems, _MOST_PROBLEMS)}
    return sorted(found.values(), key=lambda each: (each.line, each.column))


def _compile(
    source: Source, agent: Agent | None, compiler: RuleCompiler
) -> tuple[tuple[Block, ...], list[SourceError]]:
    error = source.document.error
    blocks: list[Block] = []
    problems: list[SourceError] = []
    seen: dict[str, PolicyBlock] = {}
    count = 0
    for policy in heapq.merge(source.policies, agent.policies if agent else (), key=lambda each: each.node.start):
        count += len(policy.node.children) or 1
        if count > limits.INLINE_RULES:
            problem = f"with this policy, more than {limits.INLINE_RULES} rules apply to one agent"
            return (), [*problems, error(policy.node.start, problem, "List several tools in a rule, or use Cedar.")]
        if (first := seen.setdefault(policy.name, policy)) is not policy:
            problem = f"there is already a policy {quoted(policy.name)}, on line {first.line}"
            problems.append(error(policy.node.start, problem, "Rename one of them, or join them."))
        if not policy.node.children:
            remedy = "Delete it, or add a rule: `deny: true` stops every tool."
            problems.append(error(policy.node.start, f"the policy {quoted(policy.name)} has no rules", remedy))
        compiled = list(map(compiler.compile, policy.node.children))
        problems += [each for each in compiled if isinstance(each, SourceError)]
        blocks.append(Block(policy.name, policy.line, tuple(each for each in compiled if isinstance(each, Rule))))
    return tuple(blocks), problems


def policies_text(source: Source, agent: Agent) -> str:
    """Return the agent's own policy blocks, moved to the left margin."""
    nodes = [policy.node for policy in agent.policies]
    return "\n\n".join(_moved(source.text[each.start : each.end], _margin(source, each.start), "\n") for each in nodes)


def with_policies(source: Source, agent: Agent, text: str) -> str:
    """Return the file with `text` in place of the agent's own policy blocks, and all else as it was."""
    # Whole blocks that parse alone have closed every bracket and string, so they cannot reach past their place.
    proposed = Document(text, "the new policies")
    items = parse_tree(proposed).children
    strays = [item.start for item in items if item.kind != "policy"]
    if strays or not items:
        remedy = 'Give only blocks such as `policy my_name { allow: "my_tool" }`.'
        raise proposed.error(strays[0] if strays else len(text), "expected a policy block", remedy)

    newline, spans = source.document.newline, [(each.node.start, each.node.end) for each in agent.policies]
    margin = _margin(source, spans[0][0]) if spans else _margin(source, agent.node.start) + "    "
    new = _moved(text.removeprefix(BOM).strip(), "", newline, margin)
    if not spans:
        end = len(source.text[: agent.node.end - 1].rstrip(" \t"))
        spans, new = [(end, end)], newline + margin + new + newline
    elif text[items[-1].end :].strip():
        # A last comment would swallow the rest of the line.
        new += newline

    pieces, position = [], 0
    for start, end in spans:
        pieces += [source.text[position:start], new]
        position, new = end, ""
    return parse("".join(pieces) + source.text[position:], source.name).text


def _margin(source: Source, offset: int) -> str:
    found = _MARGIN.match(source.text, source.document.line_start(offset))
    return found[0] if found else ""


def _moved(text: str, old: str, newline: str, new: str = "") -> str:
    """Change the margin and the ending of each line, except inside a string."""

    def line_start(found: re.Match[str]) -> str:
        return newline if found[2] else newline + new + found[1].removeprefix(old)

    pieces, position = [], 0
    for token in tokenize(Document(text, "the policies")):
        pieces += [_LINE_START.sub(line_start, text[position : token.start]), token.text]
        position = token.end
    return "".join(pieces)
