"""A device that has joined: its records, and its side of the conversation."""

import contextlib
import os
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path

from msgspec.structs import replace

from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import create_secret, sync_folder
from remit.core.home import Home
from remit.core.signing import Domain, Signer
from remit.fleet.device import link
from remit.fleet.device.progress import Progress
from remit.fleet.wire import Heartbeat, Leave, Reply, Request, Rotate, Upload
from remit.gate import upkeep
from remit.gate.approvals import FLEET_CHANNEL
from remit.gate.membership import read_membership


def next_key(home: Home) -> Path:
    return home.device_key.with_name("device-next")


class Member:
    def __init__(self, home: Home, seconds: float = limits.FLEET_CALL_SECONDS) -> None:
        self.home, self._seconds = home, seconds
        self.membership, self.progress = read_membership(home), Progress.load(home)

    @classmethod
    @contextlib.contextmanager
    def alone(cls, home: Home) -> Iterator["Member"]:
        """Requests must arrive in order, so a command and the background take turns."""
        read_membership(home)
        with home.locked("fleet"):
            member = cls(home)
            try:
                yield member
            finally:
                # The folder has gone if the device left meanwhile.
                with contextlib.suppress(FileNotFoundError):
                    member.progress.save(home)

    @property
    def environment(self) -> dict[str, str]:
        return {**self.membership.variables, **os.environ}

    @property
    def is_rotating(self) -> bool:
        return next_key(self.home).exists()

    def update(self, **changes: object) -> None:
        if (changed := replace(self.membership, **changes)) != self.membership:
            changed.save(self.home)
            self.membership = changed

    def record(self, event: str, reason: str, channel: str = FLEET_CHANNEL) -> None:
        """A ledger that is broken must not keep a device from its policy, or from leaving."""
        with contextlib.suppress(RemitError, OSError):
            upkeep.record_notice(self.home, event, self.membership.device, reason, channel)

    def say(self, says: Heartbeat | Upload | Leave) -> Reply:
        if self.is_rotating:
            # The reply to a rotation was lost, so either key may be the one that counts.
            try:
                reply = self._send(says, next_key(self.home))
            except link.RefusedError as error:
                if error.status != HTTPStatus.UNAUTHORIZED:
                    raise
            else:
                self._adopt_next_key()
                return reply
        return self._send(says, self.home.device_key)

    def rotate(self) -> None:
        """Call this after `say`, which settles any earlier attempt."""
        with contextlib.suppress(FileExistsError):
            create_secret(next_key(self.home))
        new = Signer.load(next_key(self.home))
        proof = new.sign(Domain.DEVICE_KEY, self.membership.device.encode())
        self._send(Rotate(new.public_key, proof), self.home.device_key)
        self._adopt_next_key()

    def _adopt_next_key(self) -> None:
        next_key(self.home).replace(self.home.device_key)
        sync_folder(self.home.device_key.parent)
        self.record("fleet-rotate", "Changed this device's key")

    def _send(self, says: Heartbeat | Upload | Rotate | Leave, key: Path) -> Reply:
        try:
            signer = Signer.load(key)
        except RemitError:
            remedy = "Run `remit fleet leave`, and join again with a new code."
            raise RemitError("This device's key is missing or damaged", remedy) from None
        membership, progress = self.membership, self.progress
        progress.sent = link.after(progress.sent)
        request = Request(device=membership.device, sent=progress.sent, fleet_key=membership.fleet_key, says=says)
        reply = link.exchange(membership.url, request, signer, self._seconds)
        progress.answered_at = times.now()
        if not isinstance(says, Leave):
            self.update(fleet_key=reply.fleet_key, tenant=reply.tenant, environment=reply.environment)
        return reply
