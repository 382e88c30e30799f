"""`remit skills list`, `outdated`, `sign` and `verify`."""

import os
import tempfile
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from remit.authority.folders import skill_digest
from remit.authority.records import SkillSource
from remit.cli import records, terminal
from remit.cli.terminal import Json, say
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.text import counted
from remit.skills import finding, front_matter, installed, signatures, sources
from remit.skills.installed import Copy

Folder = Annotated[Path, Parameter(name="DIR")]


def listing(*, json: Json = False) -> None:
    """List the Skills that remit has installed. `remit discover` shows the others too."""
    copies = installed.copies(records.authority())
    if json:
        terminal.print_json(list(map(_fields, copies)))
    elif copies:
        rows: list[list[terminal.Piece]] = [
            [
                each.record.name,
                each.record.host or "",
                (each.state, "green" if each.state == "approved" else "yellow"),
                each.grant.id,
                sources.described(each.record.source),
            ]
            for each in copies
        ]
        terminal.table(rows, ["SKILL", "HOST", "STATE", "GRANT", "FROM"])
    else:
        say("remit has installed no Skills. Add one with `remit skills add`, or see yours with `remit discover`.")


def outdated(*, json: Json = False) -> int:
    """Fetch each Skill's source, and say which differ from what is installed. This changes nothing."""
    copies, found = installed.copies(records.authority()), list[dict[str, Any]]()
    latest = {source: _latest(source) for source in dict.fromkeys(each.record.source for each in copies)}
    for each in copies:
        digest, problem = latest[each.record.source]
        if digest != each.grant.skill_digest:
            found.append(_fields(each) | {"latest": digest, "problem": problem})
    if json:
        terminal.print_json(found)
    elif found:
        rows = (
            [each["name"], each["host"] or "", each["problem"] or f"remit skills update {each['name']}"]
            for each in found
        )
        terminal.table(rows, ["SKILL", "HOST", "NEXT"])
    else:
        say("Every Skill is as its source has it.")
    return int(any(each["problem"] for each in found))


def sign(folder: Folder, /, *, key: Path, domain: str, json: Json = False) -> None:
    """Sign a Skill's folder, in SchemaPin's format.

    Parameters
    ----------
    folder
        The folder that has its SKILL.md.
    key
        A P-256 private key, as PEM.
    domain
        Where its public key is published, at /.well-known/schemapin.json.
    """
    main = finding.main_file(os.listdir(folder))
    if main is None:
        raise RemitError(f"There is no SKILL.md in {folder}")
    name = front_matter.field(read_text(folder / main, limits.SKILL_FILE_BYTES), "name") or folder.resolve().name
    signature = signatures.sign(folder, name, key, domain)
    terminal.print_json(signature) if json else say(
        f"Signed {counted(len(signature.file_manifest), 'file')} in {folder / signatures.FILE}."
    )


def verify(folder: Folder, /, *, domain: str | None = None, key: str | None = None, json: Json = False) -> int:
    """Check a Skill's signature. With no signer given, check an installed Skill against its pinned digest.

    Parameters
    ----------
    folder
        Its folder, or the name of an installed Skill.
    domain
        The signer's domain.
    key
        The signer's public key, or a schemapin.json.
    """
    try:
        if signer := key or domain:
            said = f"Signed by {signer}, with the key {signatures.verify(folder, signer)}."
        else:
            said = " ".join(map(_check_pin, _copies(str(folder))))
        is_valid = True
    except RemitError as error:
        said, is_valid = str(error), False
    terminal.print_json({"path": str(folder), "valid": is_valid, "detail": said}) if json else say(
        (said, "green" if is_valid else "red")
    )
    return int(not is_valid)


def _copies(name: str) -> list[Copy]:
    try:
        return installed.named(records.authority(), name)
    except RemitError as error:
        raise RemitError(error.problem, "To check a signature, pass --domain or --key.") from None


def _check_pin(copy: Copy) -> str:
    if copy.state == "changed":
        changes = installed.changes(copy.record.files, installed.file_digests(copy.folder))
        named = ", ".join(f"{each.path} was {each.how}" for each in changes[:10])
        problem = f"{copy.folder} has changed: {named or 'a folder was added or removed'}"
        raise RemitError(problem, f"Review it with `remit skills update {copy.record.name}`.")
    if copy.state != "approved":
        raise RemitError(f"{copy.folder} is {copy.state}", f"Run `remit skills update {copy.record.name}`.")
    return f"{copy.folder} is as it was approved."


def _latest(source: SkillSource) -> tuple[str | None, str | None]:
    try:
        with tempfile.TemporaryDirectory(prefix="remit-skill-") as scratch:
            return skill_digest(str(sources.fetch(source, Path(scratch))[0])), None
    except (RemitError, OSError) as error:
        return None, str(error)


def _fields(copy: Copy) -> dict[str, Any]:
    record = copy.record
    known = {"name": record.name, "host": record.host, "path": copy.folder, "state": copy.state, "grant": copy.grant.id}
    return known | {
        "digest": copy.grant.skill_digest,
        "source": record.source,
        "commit": record.commit,
        "permissions": record.permissions,
    }
