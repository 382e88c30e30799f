"""The relay as a state machine: whatever order things happen in, no request is lost, and no held call gets through."""

import asyncio
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from remit.mcp.guard import Guard
from remit.mcp.messages import Message
from remit.mcp.pins import Pins
from remit.mcp.relay import Proxy, Relay
from remit.mcp.schemapin import Signing
from tests.support.mcp_rig import CONTRACTS, tool

EVENTS = ["do", "other", "ping", "tools/list", "cancel", "answer", "answer", "answer", "changed", "junk", "die", "tick"]


class Wire:
    def __init__(self, upstream):
        self.upstream, self.sent = upstream, []

    def send(self, message, _schema):
        self.sent.append(message)

    def abandon(self, _request):
        pass

    async def close(self):
        pass

    def say(self, **body):
        self.upstream.received(Message.of(body).data)


async def play(bench, events):
    wires, replies = [], Counter()
    guard, pins = Guard(bench.gate, "test", {}, wait=60), Pins(bench.gate, "test", Signing())
    relay = Relay(
        Proxy("test", lambda upstream: wires.append(Wire(upstream)) or wires[0], guard, pins, 60),
        lambda *_: None,
        lambda: None,
    )
    [wire], taken = wires, []

    def take(**body):
        taken.append(place := len(taken))
        relay.take(Message.of(body), lambda _: replies.update([place]))

    for event, number in events:
        match event:
            case "do" | "other":
                take(id=number, method="tools/call", params={"name": event})
            case "ping" | "tools/list":
                take(id=number, method=event)
            case "cancel":
                take(method="notifications/cancelled", params={"requestId": number})
            case "answer" if requests := [each for each in wire.sent if each.is_request]:
                wire.say(id=requests[~number % len(requests)].id, result={"tools": [tool("do"), tool("other")]})
            case "changed":
                wire.say(method="notifications/tools/list_changed")
            case "junk":
                wire.upstream.received(b"junk")
            case "die" if number == 0:
                wire.upstream.ended("exited")
        for _ in range(number):
            await asyncio.sleep(0)
    await relay.close()
    return taken, replies, wire.sent


def test_each_message_is_replied_to_once_and_only_allowed_calls_are_sent(bench):
    bench.accept(CONTRACTS)
    reached = []

    @settings(max_examples=150)
    @given(st.lists(st.tuples(st.sampled_from(EVENTS), st.integers(0, 3)), min_size=5, max_size=25))
    def check(events):
        before = next(bench.gate.ledger.newest_first()).id
        taken, replies, sent = asyncio.run(play(bench, events))
        assert replies == Counter(taken)
        calls = [each.params["name"] for each in sent if each.method == "tools/call"]
        allowed = [each for each in bench.gate.ledger.newest_first(after=before) if each.lets_it_run]
        assert calls == ["do"] * len(allowed)
        reached.extend(calls)

    check()
    assert reached
