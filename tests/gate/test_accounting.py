"""Which earlier call can account for what an observer saw."""

import pytest

from remit.core.decisions import Verdict
from remit.core.effects import Effect, Kind, Outcome
from remit.gate.completion import account_for
from remit.ledger.receipts import Receipt

FILE, URL = Outcome(Kind.WRITE, "/p/a", "d"), Outcome(Kind.SEND, "example.net/in", "d")
WRITE, SEND, RUN = Effect(Kind.WRITE, "/p/a"), Effect(Kind.SEND, "www.example.net"), Effect(Kind.EXEC, "make")
SEEN = "seen"


def call(*effects, verdict="allow", **more):
    return {"kind": "decision", "verdict": Verdict(verdict), "effects": effects} | more


def ended(number):
    return {"kind": "observation", "decision": number}


@pytest.mark.parametrize(
    ("required", "steps", "is_accounted_for"),
    [
        (FILE, [call(WRITE), SEEN, ended(2)], True),
        (FILE, [call(WRITE), ended(2), SEEN], False),
        (FILE, [call(Effect(Kind.READ, "/p/a"), Effect(Kind.WRITE, "/p/b")), SEEN], False),
        (FILE, [call(WRITE, verdict="hold", delegated_to="host"), SEEN, ended(2)], True),
        (FILE, [call(WRITE, verdict="hold", delegated_to="host"), SEEN], False),
        (FILE, [call(WRITE, verdict="deny"), SEEN, ended(2)], False),
        (FILE, [call(RUN), ended(2), SEEN], True),
        (FILE, [call(effects_left_out=1), SEEN], True),
        (FILE, [call(), SEEN, call(RUN)], False),
        (URL, [call(SEND), ended(2), SEEN], True),
        (URL, [call(SEND), SEEN, SEEN], False),
        (URL, [call(Effect(Kind.MESSAGE, "email:a@example.net")), SEEN], True),
        (URL, [call(Effect(Kind.SEND, "example.org"), Effect(Kind.REQUEST, "example.net")), SEEN], False),
    ],
)
def test_what_was_seen_needs_a_cause(required, steps, is_accounted_for):
    seen = {"kind": "evidence", "outcomes": (required,)}
    fields = [seen | {"kind": "authority"}, *(seen if each == SEEN else each for each in steps)]
    account = account_for([Receipt(id=number, **each) for number, each in enumerate(fields, 1)])
    assert account.completion == ("verified" if is_accounted_for else "conflicting")
