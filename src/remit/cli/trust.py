"""`remit trust`."""

from remit.cli import records, terminal
from remit.cli.terminal import Json, Yes, say
from remit.gate import projects
from remit.gate.changes import TrustProject


def trust(*, yes: Yes = False, json: Json = False) -> int:
    """Sign this project's .remit folder as it stands: its Grant, contracts and address book.

    Until then those files count for nothing. A contract or address book that changes counts for nothing again.
    """
    project = records.project_of()
    files = projects.own_files(project)
    changed = projects.untrusted(records.authority(), project, files)
    if changed and not yes:
        for name in changed:
            say((f"{project}/.remit/{name}", "bold"), "" if name in files else " (removed)")
            terminal.print_document(files.get(name, ""))
            say()
        if not terminal.confirm("Trust this?"):
            say("Nothing was changed.")
            return 1
    signed = records.sign(TrustProject(project, files)) if changed else []
    if json:
        terminal.print_json({"project": project, "files": list(files), "records": [each.id for each in signed]})
    elif signed:
        say(f"Trusted {terminal.counted(len(files), 'file')} in {project}/.remit, as {signed[0].id}.")
        for grant in signed[1:]:
            say(f"Its grant.toml is now the Grant for this project, as {grant.id}.")
    else:
        say("Nothing has changed since it was trusted." if files else f"There is nothing to trust in {project}/.remit.")
    return 0
