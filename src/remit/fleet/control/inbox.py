"""The holds that devices send to the team. A call is kept encrypted, and only while its device is waiting on it."""

import contextlib
import hmac
import os
from collections.abc import Sequence
from datetime import UTC, timedelta

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from remit.automation.holds import ExpiredError
from remit.core import limits, times
from remit.core.errors import UsageError
from remit.fleet.control.plane import Act, Row
from remit.fleet.control.tables import holds, new_id
from remit.fleet.control.uploads import plain
from remit.fleet.wire import HoldAnswer, TeamHold


def follow(act: Act, device: Row, waiting: Sequence[TeamHold]) -> None:
    known = {(each["number"], each["digest"]): each["id"] for each in act.every(holds, device=device["id"])}
    for hold in {(each.number, each.digest): each for each in waiting}.values():
        if len(hold.arguments) > limits.FLEET_HOLD_CHARS or not 0 <= hold.number < 2**53:
            raise UsageError("A hold is past its limits")
        if known.pop((hold.number, plain(hold.digest)), None):
            continue
        name, nonce, latest = new_id(), os.urandom(12), times.now() + timedelta(days=1)
        sealed = nonce + _cipher(act.plane.settings.seeds[0]).encrypt(nonce, msgspec.json.encode(hold), name.encode())
        about = {key: plain(getattr(hold, key)) for key in ("digest", "agent", "tool")}
        expires = max(times.now(), min(hold.expires_at.replace(tzinfo=hold.expires_at.tzinfo or UTC), latest))
        act.add(
            holds,
            id=name,
            device=device["id"],
            number=hold.number,
            state="pending",
            sealed=sealed,
            expires_at=expires,
            **about,
        )
        act.record("hold.raised", name, **about)
    if known:
        act.delete(holds, holds.c.id.in_(known.values()))


def answers(act: Act, device: Row) -> tuple[HoldAnswer, ...]:
    answered = act.every(holds, holds.c.state != "pending", device=device["id"])
    return tuple(HoldAnswer(each["number"], each["digest"], each["state"] == "approved") for each in answered)


def opened(act: Act, hold: Row) -> TeamHold:
    for seed in act.plane.settings.seeds:
        with contextlib.suppress(InvalidTag):
            text = _cipher(seed).decrypt(hold["sealed"][:12], hold["sealed"][12:], hold["id"].encode())
            return msgspec.json.decode(text, type=TeamHold)
    raise ExpiredError("That call was kept under a key that has been retired")


def _cipher(seed: bytes) -> AESGCM:
    return AESGCM(hmac.digest(seed, b"held calls", "sha256"))
