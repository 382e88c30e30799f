"""`remit fleet status`, and the line about the fleet in `remit status`."""

from datetime import datetime

from msgspec import Struct

from remit.cli import terminal
from remit.cli.terminal import Json, Piece, say
from remit.core import times
from remit.core.decisions import Mode
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.text import counted
from remit.fleet.device.progress import Progress
from remit.fleet.wire import Probe
from remit.gate.membership import has_joined, read_membership, team_of
from remit.service import client


class _Policy(Struct):
    id: str
    name: str
    mode: Mode
    agents: tuple[str, ...]
    approvals: str
    probe: Probe | None


class FleetStatus(Struct):
    joined: bool
    device: str = ""
    name: str = ""
    tenant: str = ""
    environment: str = ""
    url: str = ""
    last_sync: datetime | None = None
    serial: int = 0
    digest: str | None = None
    policies: list[_Policy] = []
    quarantined: list[str] = []
    unconfirmed: list[str] = []
    queued: int = 0
    problems: list[str] = []

    @property
    def summary(self) -> str:
        synced = f"last synced {times.local(self.last_sync)}" if self.last_sync else "never synced"
        return f"{self.environment} of {self.tenant}, {synced}" if self.device else "joined, and damaged"


def status(*, json: Json = False) -> None:
    """Show this device's fleet, and the team's policy in force. This contacts nothing."""
    report = read(home := Home.locate())
    if json:
        terminal.print_json(report)
        return
    if not report.joined:
        say("This device is in no fleet. With a code from your team: remit fleet join URL CODE")
        return
    syncs = "in the background" if client.running_pid(home) else "not until the service runs: `remit service start`"
    rows: list[list[Piece]] = [["Fleet", report.summary], ["Address", report.url]]
    rows += [["Device", f"{report.name} ({report.device})"], ["Syncs", syncs], *policy_rows(report)]
    terminal.table(rows if report.device else rows[:1])
    for problem in report.problems:
        say(("Problem: ", "bold red"), problem)


def read(home: Home) -> FleetStatus:
    report, progress = FleetStatus(has_joined(home)), Progress.load(home)
    if not report.joined:
        return report
    report.last_sync, report.queued = progress.answered_at, len(list(home.fleet.glob("outbox/*.json")))
    report.unconfirmed = [each.id for each in progress.schedules if each.digest not in progress.confirmed]
    report.problems += [f"The last sync failed. {progress.problem}"] * bool(progress.problem)
    try:
        membership = read_membership(home)
        for name in ("device", "name", "tenant", "environment", "url"):
            setattr(report, name, getattr(membership, name))
        team = team_of(home)
    except RemitError as error:
        report.problems.append(f"{error.problem}, so every call is denied. {error.remedy}")
        return report
    probes = {each.policy: each for each in progress.probes if progress.probed[:1] == (team.digest,)}
    report.serial, report.digest = team.serial, team.digest
    report.quarantined = [f"{each.kind} {each.name}" for each in team.quarantined]
    for each in (judge.policy for judge in team.judges):
        report.policies.append(_Policy(each.id, each.name, each.mode, each.agents, each.approvals, probes.get(each.id)))
    return report


def policy_rows(report: FleetStatus) -> list[list[Piece]]:
    rows: list[list[Piece]] = [["Bundle", f"{report.serial}, {report.digest[:19]}"]] if report.digest else []
    for each in report.policies:
        text = f"{each.name}, in {each.mode} mode, for {', '.join(each.agents) or 'every agent'}"
        text += "; the team answers its holds" * (each.approvals == "team")
        if each.probe is None:
            rows.append(["Policy", f"{text}; not tested yet"])
        elif each.probe.passed:
            rows.append(["Policy", f"{text}; seen at work through the {each.probe.through}"])
        else:
            rows.append(["Policy", (f"{text}; its test failed: {each.probe.detail}", "bold red")])
    if not (report.policies or report.problems):
        rows.append(["Policy", "none from the team"])
    if report.quarantined:
        rows.append(["Quarantined", (", ".join(report.quarantined), "yellow")])
    if report.unconfirmed:
        offered = counted(len(report.unconfirmed), "schedule")
        rows.append(["Offered", (f"{offered} to confirm; see `remit fleet schedules`", "yellow")])
    return rows + ([["Queued", f"{counted(report.queued, 'upload')}, until the next sync"]] if report.queued else [])
