"""What follows from one heartbeat: read-backs, drift, a ledger's checkpoint, and what the device is told."""

from typing import Any

import msgspec

from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.errors import UsageError
from remit.core.signing import Domain, Signer
from remit.discovery.assets import Severity
from remit.fleet import wire
from remit.fleet.control import alerts, inbox, rollout
from remit.fleet.control.plane import Act, Row
from remit.fleet.control.tables import schedules, targets
from remit.fleet.control.uploads import plain

# How many heartbeats in a row may fail to show that the ledger grew from its last checkpoint.
_UNPROVEN = 5
_MOST_LISTED = 100


class Beat:
    """`noted` is what is to be written to the device's row."""

    def __init__(self, act: Act, device: Row, beat: wire.Heartbeat) -> None:
        numbers = (beat.bundle.serial, *((beat.ledger.receipts, beat.ledger.earlier_receipts) if beat.ledger else ()))
        is_long = max(len(beat.hosts), len(beat.confirmed), len(beat.bundle.probes)) > _MOST_LISTED
        if is_long or len(beat.holds) > limits.FLEET_HOLDS or not all(0 <= each < 2**53 for each in numbers):
            raise UsageError("The heartbeat is past its limits")
        self._act, self._device, self._beat = act, device, beat
        self.noted: Row = {"seen_at": times.now()}

    def take(self, signer: Signer) -> dict[str, Any]:
        act, device, beat = self._act, self._device, self._beat
        report, told = digest_of(msgspec.json.encode(msgspec.structs.replace(beat, ledger=None))), dict[str, Any]()
        if device["is_silent"]:
            self.noted["is_silent"] = False
            alerts.clear(act, "device-silent", device["id"])
        self._witness()
        if is_news := report != device["report"]:
            self.noted |= {"report": report, "version": plain(beat.version), "problem": plain(beat.bundle.problem)}
            self._see_hosts()
            inbox.follow(act, device, beat.holds)
        if is_news or beat.bundle.digest != device["bundle"] or beat.bundle.problem:
            told["bundle"] = self._read_back(signer)
        if device["task"] and device["task_expires_at"] > times.now():
            told["tasks"] = (wire.Task(device["task"], device["task_expires_at"]),)
        told["schedules"] = self._schedules() if device["offers"] else ()
        told["answers"] = inbox.answers(act, device) if beat.holds else ()
        return told | {"witnessed": (device | self.noted)["receipts"], "rotate": device["must_rotate"]}

    def _flag(self, rule: str, severity: Severity, title: str, detail: str = "", about: str = "") -> None:
        name = self._device["id"]
        alerts.flag(self._act, rule, name + about, severity, f"{self._device['name']}: {title}", detail, device=name)

    def _witness(self) -> None:
        """The checkpoint moves on only to a ledger that is shown to have grown from it."""
        device, now = self._device, self._beat.ledger
        if now is None:
            self._flag("ledger-unreadable", "high", "its ledger cannot be read")
            return
        is_asked = now.earlier_receipts == device["receipts"]
        earlier = now.hash if now.receipts == device["receipts"] else now.earlier_hash if is_asked else device["head"]
        is_other = (
            now.chain != device["chain"] or now.receipts < device["receipts"] or earlier not in (None, device["head"])
        )
        if device["receipts"] and is_other:
            detail = f"It had {device['receipts']:,} receipts, up to {device['head']}. It has {now.receipts:,} now."
            self._flag("ledger-rolled-back", "high", "its ledger has been rolled back or replaced", detail)
        elif device["receipts"] and not is_asked and now.receipts != device["receipts"]:
            self.noted["unproven"] = device["unproven"] + 1
            if device["unproven"] >= _UNPROVEN:
                self._flag("ledger-unproven", "medium", "it does not show that its ledger is the same one")
            return
        self.noted |= {"chain": plain(now.chain), "receipts": now.receipts, "head": plain(now.hash), "unproven": 0}

    def _see_hosts(self) -> None:
        now = {plain(each.name): each for each in self._beat.hosts}
        were = {each["name"] for each in self._device["hosts"] if each["is_guarded"]}
        guarded = {name for name, each in now.items() if each.is_guarded}
        for name in were - guarded:
            self._flag("unprotected", "high", f"{name} is no longer guarded", about=f" {name}")
        for name in guarded - were:
            alerts.clear(self._act, "unprotected", f"{self._device['id']} {name}")
        self.noted["hosts"] = [msgspec.structs.asdict(each) | {"name": name} for name, each in now.items()]

    def _read_back(self, signer: Signer) -> wire.Signed | None:
        """Return the bundle, if the device does not have it."""
        act, device, read = self._act, self._device, self._beat.bundle
        # Whatever changes a bundle clears its digest here, so one that matches need not be built again.
        if read.digest and (read.serial, read.digest, read.problem) == (device["serial"], device["bundle"], ""):
            self._confirm()
            return None
        # Only after this database has been restored from a backup can a device be ahead of it.
        is_ahead = read.serial > device["serial"] or (
            read.serial == device["serial"] > device["confirmed_serial"]
            and read.digest not in ("", rollout.bundle_of(act, device).digest)
        )
        if is_ahead:
            device["serial"] = read.serial + 1
        bundle = rollout.bundle_of(act, device) if device["serial"] else None
        self.noted |= {"serial": device["serial"], "bundle": bundle.digest if bundle else ""}
        if read.digest == self.noted["bundle"] and not read.problem:
            self._confirm()
            return None
        is_due = device["confirmed_serial"] <= read.serial < device["serial"] and not is_ahead
        if read.problem or not is_due:
            detail = plain(read.problem) or f"It has the bundle {read.serial}, as {plain(read.digest) or 'nothing'}."
            self._flag("drift", "high", "its policy is not the one that was deployed", detail)
            act.update(
                targets, {"state": "drifted", "detail": detail}, device=device["id"], is_current=True, state="effective"
            )
        return wire.Signed.of(bundle, signer, Domain.BUNDLE) if bundle else None

    def _confirm(self) -> None:
        act, probes = self._act, {each.policy: each for each in self._beat.bundle.probes}
        self.noted["confirmed_serial"] = self._device["serial"]
        for target in act.every(targets, device=self._device["id"], is_current=True):
            probe = probes.get(target["policy"])
            if not (probe or target["withdraws"]):
                continue
            state = "effective" if target["withdraws"] or (probe and probe.passed) else "failed"
            detail = "Read back" if probe is None else f"Read back, and probed through the {probe.through}"
            detail = f"The probe failed: {plain(probe.detail)}" if probe and state == "failed" else detail
            if (state, detail) == (target["state"], target["detail"]):
                continue
            if state == "failed":
                self._flag("probe-failed", "high", "a policy was not seen to work", detail, f" {target['policy']}")
            act.set(targets, target, state=state, detail=detail, confirmed_at=times.now())
            act.record(f"target.{state}", target["id"], change=target["change"], detail=detail)

    def _schedules(self) -> tuple[wire.Schedule, ...]:
        act = self._act
        standing = act.every(schedules, schedules.c.state != "retired", device=self._device["id"])
        for each in standing:
            if (state := "confirmed" if each["digest"] in self._beat.confirmed else "offered") != each["state"]:
                act.set(schedules, each, state=state)
                act.record(f"schedule.{state}", each["id"], digest=each["digest"])
        return tuple(
            wire.Schedule(each["id"], each["device"], each["every_seconds"], tuple(each["folders"]))
            for each in standing
        )
