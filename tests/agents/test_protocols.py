import contextlib
import itertools
import re
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.agents.protocols.monitor import Monitor, ProtocolError
from remit.agents.protocols.syntax import parse_protocol
from remit.core import limits
from remit.core.errors import RemitError

ROLES = ("a", "b", "c", "d")
PAIRS = list(itertools.product(ROLES, repeat=2))
REVIEW = """
loop drafts {  # until it is good
  editor -> writer: task
  writer -> editor: draft
  editor->fact-checker: check
  choice fact-checker -> editor {
    wrong { continue drafts }
    right { }
    hopeless { end }
  }
}
editor -> printer: print
"""
ROUND = ["editor writer task", "writer editor draft", "editor fact-checker check"]


def monitor(text, *messages, seconds=60):
    made = Monitor(parse_protocol(text, "remit.toml"), seconds)
    for each in messages:
        made.advance(*each.split())
    return made


def test_a_loop_runs_until_a_branch_leaves_it():
    assert parse_protocol(REVIEW, "x").roles == ("editor", "writer", "fact-checker", "printer")
    run = monitor(REVIEW, *ROUND, "fact-checker editor wrong", *ROUND, "fact-checker editor right")
    assert (run.state, run.expected("editor", "writer"), run.check("editor", "printer", None)) == (
        "running",
        [],
        "print",
    )
    run.advance("editor", "printer", "print")
    assert run.state == "complete"
    with pytest.raises(ProtocolError, match="is complete"):
        run.check("editor", "writer", "task")
    assert monitor(REVIEW, *ROUND, "fact-checker editor hopeless").state == "complete"


def test_a_refusal_names_what_was_expected():
    run = monitor(REVIEW, *ROUND)
    with pytest.raises(ProtocolError, match="Use one of: wrong, right, hopeless"):
        run.check("fact-checker", "editor", None)
    for message in [("editor", "printer", "print"), ("stranger", "editor", None), ("fact-checker", "editor", "")]:
        with pytest.raises(ProtocolError, match="It expects `fact-checker -> editor: wrong or right or hopeless`"):
            run.check(*message)


@pytest.mark.parametrize("order", ["ab ac ba ca", "ab ac ca ba", "ab ba ac ca"])
def test_replies_may_come_in_either_order(order):
    run = monitor("a -> b: m; a -> c: m; b -> a: m; c -> a: m; a -> d: m")
    for sender, recipient in order.split():
        assert run.expected("a", "d") == []
        run.advance(sender, recipient, "m")
    assert run.expected("a", "d") == ["m"]


def test_a_sender_cannot_run_ahead_without_limit():
    run = monitor("c -> b: go; loop l { choice a -> b { more { continue l } stop {} } }")
    for _ in range(limits.PROTOCOL_STEPS):
        run.advance("a", "b", "more")
    assert run.expected("a", "b") == []
    run.advance("c", "b", "go")
    assert run.expected("a", "b") == ["more", "stop"]


def test_the_deadline_aborts_only_what_is_unfinished(monkeypatch):
    unfinished, finished, later = monitor("a -> b: m"), monitor("a -> b: m", "a b m"), time.monotonic() + 61
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert (unfinished.state, finished.state, unfinished.expected("a", "b")) == ("aborted", "complete", [])
    with pytest.raises(ProtocolError, match="aborted"):
        unfinished.advance("a", "b", "m")


def test_no_name_is_reserved():
    assert parse_protocol("loop -> end: choice; end -> choice: continue", "x").roles == ("loop", "end", "choice")


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("# nothing", 10, "no messages"),
        ("loop l { end }", 10, "no messages"),
        ("a -> b: m\nb -> b: m", 11, "to itself"),
        ("a -> b\nb -> a: m", 10, "expected `:`"),
        ("a -> b:\nb -> a: m", 10, "expected a label"),
        ("a => b: m", 10, "expected `->`"),
        ("loop l {\na -> b: m", 11, "expected `}`"),
        ("a -> b: m\n}", 11, "closes nothing"),
        ("choice a -> b { }", 10, "label of a branch"),
        ("choice a -> b { x {}\nX {} }", 11, "two branches"),
        ("a -> b: m\ncontinue l", 11, "not inside a loop"),
        ("loop l {\nloop l { a -> b: m } }", 11, "already inside"),
        ("a -> b: m\nloop l { loop k { continue l } }", 11, "without a message"),
        ("a -> b: m\nloop l { a -> b: m; continue l }", 11, "never end"),
        ("a -> b: m; end\nb -> a: m", 11, "never be reached"),
        ("choice a -> b { x { c -> a: x }\ny { c -> a: y } }", 11, "c cannot tell"),
        ("choice a -> b { x {}\ny { c -> a: y } }", 11, "c cannot tell"),
        ("choice a -> b { x { a -> c: x }\ny { b -> c: y } }", 11, "c cannot tell"),
        ("choice a -> b { x { a -> c: m; c -> a: x }\ny { a -> c: m; c -> a: y } }", 11, "c cannot tell"),
        pytest.param("a -> b: m\n" * 257, 266, "more than 256 steps", id="long"),
        pytest.param("choice a -> b { x {" * 101, 10, "nested", id="deep"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, problem):
    with pytest.raises(RemitError, match=f"^remit.toml:{line}: .*{problem}") as caught:
        parse_protocol(text, "remit.toml", 10)
    assert caught.value.remedy


def test_the_manuals_examples_parse():
    examples = re.findall(r'steps = """(.*?)"""', (Path(__file__).parents[2] / "docs/protocols.md").read_text(), re.S)
    assert [parse_protocol(each, "docs") for each in examples]


@given(st.lists(st.sampled_from([*"ab{}:;#\n\0\ud800", "->", "loop", "choice", "continue", "end", "a -> b: m"])))
def test_any_text_is_read_or_refused(words):
    with contextlib.suppress(RemitError):
        parse_protocol(" ".join(words), "x")


@st.composite
def protocols(draw, announce, depth=0, loops=()):
    """Steps are (sender, recipient, branches, loop), or a loop to continue. With `announce`, all hear of each choice."""
    steps = []
    for _ in range(draw(st.integers(0 if depth else 1, 2))):
        sender, recipient, *others = draw(st.permutations(ROLES))
        labels = draw(st.sampled_from(["x", "y", "xy"] if depth < 2 else ["x", "y"]))
        loop = f"l{depth}" if len(labels) > 1 and draw(st.booleans()) else None
        inside, branches = (*loops, loop) if loop else loops, {labels[0]: []}
        for label in labels if len(labels) > 1 else ():
            told = [(sender, other, {label: []}, None) for other in others if announce or draw(st.booleans())]
            again = [draw(st.sampled_from(inside))] if inside and label == "y" and draw(st.booleans()) else []
            branches[label] = told + draw(protocols(announce, depth + 1, inside)) + again
        steps.append((sender, recipient, branches, loop))
    return steps


def written(steps):
    lines = []
    for step in steps:
        if isinstance(step, str):
            lines.append(f"continue {step}")
            continue
        sender, recipient, branches, loop = step
        arms = " ".join(f"{label} {{ {written(body)} }}" for label, body in branches.items())
        text = (
            f"choice {sender} -> {recipient} {{ {arms} }}"
            if len(branches) > 1
            else f"{sender} -> {recipient}: {min(branches)}"
        )
        lines.append(f"loop {loop} {{ {text} }}" if loop else text)
    return "\n".join(lines)


def walk(steps, choose):
    """Yield one trace, by reading the steps directly. `choose` is given the sender, recipient and labels."""
    for step in steps:
        if isinstance(step, str):
            return step
        sender, recipient, branches, loop = step
        while True:
            label = choose(sender, recipient, list(branches))
            yield sender, recipient, label
            if (again := (yield from walk(branches[label], choose))) is None:
                break
            if again != loop:
                return again
    return None


def snapshot(run):
    return run.state, [run.expected(*pair) for pair in PAIRS]


@given(protocols(announce=True), st.data())
def test_every_trace_is_accepted_and_a_wrong_message_changes_nothing(steps, data):
    run = monitor(written(steps))
    for sender, recipient, label in walk(steps, lambda *asked: data.draw(st.sampled_from(asked[2]))):
        before, wrong = snapshot(run), (*data.draw(st.sampled_from(PAIRS)), data.draw(st.sampled_from("xyz")))
        if wrong[2] not in run.expected(*wrong[:2]):
            with pytest.raises(ProtocolError):
                run.advance(*wrong)
        assert run.check(sender, recipient, label) == label
        assert (snapshot(run), run.state) == (before, "running")
        run.advance(sender, recipient, label)
    assert snapshot(run) == ("complete", [[]] * len(PAIRS))


@given(protocols(announce=False), st.data())
def test_whatever_is_accepted_is_a_trace_in_some_order(steps, data):
    try:
        run, sent = monitor(written(steps)), {role: [] for role in ROLES}
    except RemitError as error:
        assert "cannot tell" in error.problem  # noqa: PT017 - only some of these protocols are refused.
        return
    while run.state == "running":
        allowed = [(*pair, label) for pair in PAIRS for label in run.expected(*pair)]
        sender, recipient, label = data.draw(st.sampled_from(allowed))
        run.advance(sender, recipient, label)
        sent[sender].append((recipient, label))
    for sender, recipient, label in walk(steps, lambda sender, *_: sent[sender][0][1]):
        assert sent[sender].pop(0) == (recipient, label)
    assert not any(sent.values())
