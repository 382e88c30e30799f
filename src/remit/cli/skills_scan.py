"""`remit skills scan`, and how a scan is shown."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from remit.authority.store import Authority
from remit.cli import terminal
from remit.cli.terminal import Flag, Json, say
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.skills import archives, finding, installed, permissions
from remit.skills.scanner.findings import Admission, Level, Scan, with_accepted
from remit.skills.scanner.sarif import sarif as as_sarif
from remit.skills.scanner.scan import scan_file, scan_skill, scan_tools

STYLES = {"admit": "green", "note": "dim", "review": "yellow", "quarantine": "red"}

_THINGS_SHOWN = 12


def scan(
    *paths: Annotated[Path, Parameter(name="DIR")],
    mcp: list[str] | None = None,
    notes: Flag = False,
    grant: Flag = False,
    sarif: Flag = False,
    json: Json = False,
) -> int:
    """Examine Skills without running any of them. The exit status is 1 unless all are admitted.

    Parameters
    ----------
    paths
        A Skill, its ZIP, a folder of Skills, a tool's manifest, or a JSON file of MCP tools.
    mcp
        The tools that this MCP server last showed to remit's proxy.
    notes
        Also show what does not affect the verdict.
    grant
        Print the draft Grant of one Skill.
    sarif
        Print SARIF.
    """
    if not (paths or mcp) or grant + sarif + json > 1:
        raise UsageError(
            "Give something to scan, and at most one of --grant, --sarif and --json",
            "For example: remit skills scan ~/.claude/skills",
        )
    if missing := [path for path in paths if not path.exists()]:
        raise RemitError(f"{missing[0]} does not exist")
    accepted, scans = installed.accepted_findings(_authority()), []
    for each in _scans(paths, mcp or []):
        scans.append(result := with_accepted(each, accepted))
        if json:
            terminal.print_ascii_json(result)
        elif not (sarif or grant):
            show(result, with_notes=notes, with_permissions=len(paths) == 1 and result.path == str(paths[0]))
    verdicts = [each.verdict for each in scans]
    if sarif:
        terminal.print_ascii_json(as_sarif(scans))
    elif grant and len(scans) != 1:
        raise UsageError(f"--grant is for one Skill, and there are {len(scans)}")
    elif grant:
        terminal.print_document(permissions.draft_grant(scans[0].permissions))
    elif not json:
        counts = ", ".join(f"{verdicts.count(each)} {each}" for each in Admission if each in verdicts)
        is_clean = set(verdicts) == {Admission.ADMIT}
        advice = (
            "A clean scan proves little."
            if is_clean
            else "To accept one finding: remit findings accept ID --reason WHY"
        )
        say((f"{counts}. {advice}" if len(scans) > 1 else advice, "dim"))
    return int(any(each is not Admission.ADMIT for each in verdicts))


def show(result: Scan, *, with_notes: bool = False, with_permissions: bool = True) -> None:
    say(
        (result.verdict.ljust(12), f"bold {STYLES[result.verdict]}"), (result.name, "bold"), (f"  {result.path}", "dim")
    )
    for each in result.findings:
        if with_notes or each.level is not Level.NOTE:
            level = ("accepted", "dim") if each.accepted else (each.level.value, STYLES[each.level])
            terminal.hanging(
                (f"  {level[0]:<12}", level[1]), f"{each.file}:{each.line}: {each.reason}. [{each.rule} {each.id}]"
            )
            if each.excerpt:
                terminal.quote(each.excerpt, "dim", " " * 14 + "│ ")
    if with_permissions:
        show_permissions(result.permissions)


def show_permissions(listed: list[str], style: str = "", most: int = _THINGS_SHOWN) -> None:
    for verb, things in permissions.grouped(listed).items():
        shown = things[:most] if verb in ("run", "fetch") else things
        more = f", and {len(things) - len(shown)} more" if len(things) > len(shown) else ""
        terminal.hanging((f"  {permissions.VERBS[verb]} ", "dim"), (", ".join(shown) + more, style))


def _scans(paths: tuple[Path, ...], servers: list[str]) -> Iterator[Scan]:
    for path in paths:
        if path.is_dir():
            yield from map(scan_skill, finding.skills_in(path) or [path])
        elif path.suffix.lower() in (".zip", ".skill"):
            yield _scan_archive(path)
        else:
            yield scan_skill(path.parent) if finding.main_file([path.name]) else scan_file(path)
    for server in servers:
        from remit.mcp import seen

        if server not in seen.servers(Home.locate()):
            raise RemitError(
                f"The proxy has not seen the tools of {server}", "See `remit mcp pins`, and `remit mcp wrap`."
            )
        found = seen.load(Home.locate(), server)
        yield scan_tools(server, {tool: found.definition(digest) for tool, digest in found.tools.items()})


def _scan_archive(path: Path) -> Scan:
    with tempfile.TemporaryDirectory(prefix="remit-skill-") as scratch:
        archives.unpack(path, Path(scratch), None, str(path))
        return replace(scan_skill(Path(scratch), path.stem), path=str(path))


def _authority() -> Authority:
    """`records.authority` would import the whole gate, which takes longer than a scan."""
    from remit.authority.store import AuthorityStore
    from remit.core.signing import Signer

    home = Home.locate()
    return AuthorityStore(home.authority, Signer.load(home.signing_key)).current() if home.is_set_up else Authority([])
