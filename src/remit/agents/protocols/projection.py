"""Turns a protocol's steps into a state machine for each role, or says why the roles could not follow it.

A role sees only its own messages. So its state is the set of places where the protocol might next involve it, and
all of those must ask the same of it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from remit.agents.protocols.steps import Choice, Continue, Loop, Protocol, State, Step
from remit.core import limits
from remit.core.errors import RemitError

_MOST_STATES = 4 * limits.PROTOCOL_STEPS


@dataclass(eq=False, slots=True)
class _Place:
    """A point in the protocol. Only a message has a sender; any other step has one move, with no label."""

    line: int
    sender: str = ""
    recipient: str = ""
    moves: dict[str, "_Place"] = field(default_factory=dict)

    def describe(self) -> str:
        return f"`{self.sender} -> {self.recipient}: {' or '.join(self.moves)}` on line {self.line}"


def project(steps: list[Step], source: str) -> Protocol:
    places = list[_Place]()
    start = _link(steps, _Place(0), {}, places)
    places.reverse()
    _check_paths(start, places, source)
    roles = dict.fromkeys(role for each in places if each.sender for role in (each.sender, each.recipient))
    return Protocol({role: _machine(role, start, places, source) for role in roles})


def _link(steps: list[Step], after: _Place, loops: dict[str, _Place], places: list[_Place]) -> _Place:
    """Return the first place of `steps`, and add each to `places`, last first. An end has no moves."""
    for step in reversed(steps):
        place = _Place(step.line)
        if isinstance(step, Choice):
            place.sender, place.recipient = step.sender, step.recipient
            moves = [(label, _link(body, after, loops, places)) for label, body in reversed(step.branches.items())]
            place.moves = dict(reversed(moves))
        elif isinstance(step, Loop):
            place.moves[""] = _link(step.body, after, loops | {step.name: place}, places)
        elif isinstance(step, Continue):
            place.moves[""] = loops[step.name]
        places.append(after := place)
    return after


def _reach(starts: Iterable[_Place], passes: Callable[[_Place], bool] = lambda _: True) -> set[_Place]:
    seen, waiting = set[_Place](), list(starts)
    while waiting:
        if (place := waiting.pop()) not in seen:
            seen.add(place)
            waiting.extend(place.moves.values() if passes(place) else ())
    return seen


def _check_paths(start: _Place, places: list[_Place], source: str) -> None:
    reached = _reach([start])
    for place in places:
        where = f"{source}:{place.line}"
        if not place.sender and place in _reach(place.moves.values(), lambda each: not each.sender):
            raise RemitError(f"{where}: this loop repeats without a message", "Put one before its `continue`.")
        if place in _reach(place.moves.values()) and all(each.moves for each in _reach([place])):
            raise RemitError(f"{where}: this loop can never end", "Give it a choice with a branch that leaves it.")
        if place not in reached:
            raise RemitError(f"{where}: this step can never be reached", "Remove it, or move it earlier.")
    if not any(each.sender for each in places):
        remedy = "Add one, such as `coordinator -> worker: task`."
        raise RemitError(f"{source}:{start.line}: the protocol has no messages", remedy)


def _machine(role: str, start: _Place, places: list[_Place], source: str) -> tuple[State, ...]:
    def is_silent(place: _Place) -> bool:
        return bool(place.moves) and role not in (place.sender, place.recipient)

    def number(starts: Iterable[_Place]) -> int:
        found = frozenset(each for each in _reach(starts, is_silent) if not is_silent(each))
        if found not in numbers:
            numbers[found] = len(known)
            known.append(found)
        return numbers[found]

    numbers, known, states = dict[frozenset[_Place], int](), list[frozenset[_Place]](), list[State]()
    number([start])
    while len(states) < len(known):
        if len(known) > _MOST_STATES:
            raise RemitError(f"{source}:{start.line}: {role} has over {_MOST_STATES:,} states", "Use fewer choices.")
        possible = known[len(states)]
        messages = [each for each in places if each in possible and each.sender]
        may_end = len(messages) < len(possible)
        _check_alike(role, messages, may_end, source)
        labels = dict.fromkeys(label for each in messages for label in each.moves)
        moves = {label: number(each.moves[label] for each in messages if label in each.moves) for label in labels}
        sends = any(each.sender == role for each in messages)
        peer = "" if not messages else messages[0].recipient if sends else messages[0].sender
        states.append(State(peer, sends, moves, may_end))
    return tuple(states)


def _check_alike(role: str, messages: list[_Place], may_end: bool, source: str) -> None:
    """A role that waits learns the branch from the label, and loses nothing if no message comes. A sender must know."""
    for other in messages:
        first, is_sender = messages[0], other.sender == role
        differs = (first.sender, first.recipient) != (other.sender, other.recipient)
        if differs or (is_sender and first.moves.keys() != other.moves.keys()):
            alternative = f"another to {first.describe()}"
        elif is_sender and may_end:
            alternative = "in another it has nothing to do"
        else:
            continue
        raise RemitError(
            f"{source}:{other.line}: {role} cannot tell which branch was chosen: "
            f"one leads to {other.describe()}, and {alternative}",
            f"Have one agent send {role} a different label first in each branch.",
        )
