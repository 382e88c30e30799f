"""`remit trust`."""

import os

from remit.cli import records, terminal
from remit.cli.terminal import Json, Yes, say
from remit.core.text import counted
from remit.gate import projects
from remit.gate.changes import TrustProject
from remit.tools.project import checked_files, root_of


def trust(*, yes: Yes = False, json: Json = False) -> int:
    """Sign this project's agents, tools and policies as they stand, and its Grant, contracts and address book.

    Until then those files can only tighten, and a tool does not run. One that changes must be signed again.
    """
    project = records.project_of()
    # A repository may keep an agent's project in a folder of its own.
    files = {folder: checked_files(folder) for folder in dict.fromkeys([project, str(root_of("."))])}
    changed = {folder: projects.untrusted(records.authority(), folder, own) for folder, own in files.items()}
    if any(changed.values()) and not yes:
        for folder, name in ((folder, name) for folder, names in changed.items() for name in names):
            say((_path(folder, name), "bold"), "" if name in files[folder] else " (removed)")
            terminal.print_document(files[folder].get(name, ""))
            say()
        if not terminal.agrees("Trust this?"):
            return 1
    signed = {folder: records.sign(TrustProject(folder, own)) for folder, own in files.items() if changed[folder]}
    if json:
        paths = [os.path.relpath(_path(folder, name), project) for folder, own in files.items() for name in own]
        ids = [each.id for made in signed.values() for each in made]
        terminal.print_json({"project": project, "files": paths, "records": ids})
    elif signed:
        for folder, (record, *grants) in signed.items():
            say(f"Trusted {counted(len(files[folder]), 'file')} in {folder}, as {record.id}.")
            for grant in grants:
                say(f"Its grant.toml is now the Grant for this project, as {grant.id}.")
    elif any(files.values()):
        say("Nothing has changed since it was trusted.")
    else:
        say(f"There is nothing to trust in {project}.")
    return 0


def _path(folder: str, name: str) -> str:
    return os.path.join(folder, projects.from_project(name))
