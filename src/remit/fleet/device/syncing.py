"""One round with the control plane: report, apply, probe, discover, upload, and report again."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta

import msgspec
from msgspec import Struct
from msgspec.structs import replace

import remit
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import write_atomically
from remit.core.redaction import recordable
from remit.fleet.device import holding, uploads
from remit.fleet.device.member import Member
from remit.fleet.device.probing import probe
from remit.fleet.wire import Checkpoint, Heartbeat, HostReport, ReadBack, Signed, TeamHold
from remit.gate import upkeep
from remit.gate.gate import Gate
from remit.gate.membership import NO_TEAM, BundleError, Team, opened_bundle, team_of
from remit.hosts.protection import Protection
from remit.lifecycle.protecting import every_host

_PROBE_AGAIN = {True: timedelta(hours=6), False: timedelta(minutes=5)}
_HEARTBEAT_SECONDS = (1, 3600)


class Outcome(Struct):
    """`repaired` is what was wrong with the bundle that a sync replaced."""

    bundle: ReadBack = ReadBack()
    is_new: bool = False
    repaired: str = ""
    discoveries: int = 0
    uploads: int = 0


class Sync:
    def __init__(self, member: Member) -> None:
        self._member, self._home, self._progress = member, member.home, member.progress
        self.outcome, self._unusable = Outcome(), ""

    def complete(self, *, is_asked: bool = False) -> Outcome:
        """When a person asks, the probes are sent again and the second heartbeat is never left out."""
        outcome = self.outcome
        with self.noting():
            try:
                self.beat()
            finally:
                # Offline, schedules still run, and what they find waits in the queue.
                self._probe(again=is_asked)
                outcome.discoveries = uploads.discover(self._member)
            if is_asked or self._read_back() != outcome.bundle:
                self.beat()
            outcome.uploads = uploads.send(self._member)
            if self._unusable:
                raise RemitError(self._unusable)
        return outcome

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except RemitError as error:
            self._progress.problem = str(error)
            raise
        self._progress.problem = ""

    def beat(self) -> None:
        """Send a heartbeat, and act on the reply. Tasks and schedules are only noted."""
        member, progress, read_back = self._member, self._progress, self._read_back()
        with contextlib.ExitStack() as stack:
            gate, holds = None, tuple[TeamHold, ...]()
            with contextlib.suppress(RemitError, OSError):
                gate = stack.enter_context(contextlib.closing(Gate(self._home)))
                holds = holding.to_send(gate, read_back.digest) if read_back.digest else ()
            heartbeat = Heartbeat(
                version=remit.__version__,
                hosts=tuple(HostReport(each.host.name, each.is_guarded, each.is_managed) for each in self._hosts()),
                bundle=read_back,
                ledger=self._checkpoint(),
                confirmed=tuple(progress.confirmed),
                holds=holds,
            )
            reply = member.say(heartbeat)
            self.outcome.bundle = read_back
            if gate:
                holding.apply(gate, reply.answers, holds)
        progress.heartbeat_seconds = min(max(reply.heartbeat_seconds, _HEARTBEAT_SECONDS[0]), _HEARTBEAT_SECONDS[1])
        progress.witnessed, progress.tasks = reply.witnessed, reply.tasks
        progress.schedules = tuple(each for each in reply.schedules if each.device == member.membership.device)
        standing = {each.digest for each in progress.schedules}
        progress.confirmed = {digest: ran for digest, ran in progress.confirmed.items() if digest in standing}
        self._apply(reply.bundle, read_back)
        if reply.rotate or member.is_rotating:
            member.rotate()

    def _apply(self, bundle: Signed | None, reported: ReadBack) -> None:
        member, problem = self._member, self._team()[1]
        # Damage that came after the heartbeat is left for the next one to report.
        if problem and problem != reported.problem:
            return
        if bundle is None:
            if problem and member.membership.serial == 0:
                self._home.bundle.unlink()
                self.outcome.repaired = problem
            return
        data = msgspec.json.encode(bundle)
        try:
            # The reply vouches for the key, which may be one that the fleet has since retired.
            team = opened_bundle(data, replace(member.membership, bundle_key=bundle.key))
        except BundleError as error:
            self._unusable = f"The bundle that was sent is not used. {error.problem}"
            return
        write_atomically(self._home.bundle, data)
        member.update(serial=team.serial, bundle_key=bundle.key)
        names = ", ".join(f"{each.policy.name} ({each.policy.mode})" for each in team.judges) or "no policies"
        member.record("fleet-bundle", f"Accepted bundle {team.serial}, {team.digest}: {names}. {problem}".rstrip(". "))
        self.outcome.is_new, self.outcome.repaired = True, problem or self.outcome.repaired

    def _team(self) -> tuple[Team, str]:
        try:
            return team_of(self._home), ""
        except BundleError as error:
            return NO_TEAM, error.problem

    def _read_back(self) -> ReadBack:
        team, problem = self._team()
        probes = self._progress.probes if self._progress.probed == self._subject(team) else ()
        problem = recordable(problem or self._unusable, limits.PATH_CHARS)
        return ReadBack(team.serial, team.digest or "", problem, probes)

    def _subject(self, team: Team) -> tuple[str, ...]:
        return (team.digest or "", *(each.host.name for each in self._hosts() if each.is_guarded))

    def _probe(self, *, again: bool) -> None:
        team, progress, now = self._team()[0], self._progress, times.now()
        subject, wait = self._subject(team), _PROBE_AGAIN[all(each.passed for each in progress.probes)]
        if again or subject != progress.probed or not (last := progress.probed_at) or not last <= now < last + wait:
            guarded, environment = [each for each in self._hosts() if each.is_guarded], self._member.environment
            progress.probes = tuple(probe(self._home, team, each, guarded, environment) for each in team.judges)
            progress.probed, progress.probed_at = subject, now

    def _hosts(self) -> list[Protection]:
        environment = self._member.environment
        hosts = every_host(self._home, environment)
        return [each for each in hosts if each.installed_in or each.host.is_found(environment)]

    def _checkpoint(self) -> Checkpoint | None:
        witnessed = self._progress.witnessed
        try:
            with upkeep.open_ledger(self._home) as ledger:
                head = ledger.head()
                return Checkpoint(ledger.span().chain, head.receipts, head.hash, witnessed, ledger.hash_at(witnessed))
        except (RemitError, OSError):
            return None
