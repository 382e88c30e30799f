"""`remit skills`."""

from cyclopts import App

from remit.cli.commands import add_commands

app = App(name="skills", help="Scan, install, update and sign Skills.")
add_commands(
    app,
    [
        ("scan", "skills_scan:scan", "Examine Skills without running any of them."),
        ("add", "skills_install:add", "Scan a Skill, show what it may do, and install it."),
        ("update", "skills_install:update", "Show how a Skill has changed, and approve the new version."),
        ("list", "skills_list:listing", "List the Skills that remit has installed."),
        ("outdated", "skills_list:outdated", "Say which Skills have changed at their source."),
        ("remove", "skills_install:remove", "Take a Skill away, and revoke its Grant."),
        ("sign", "skills_list:sign", "Sign a Skill's folder, as its author."),
        ("verify", "skills_list:verify", "Check a Skill against its signature, or its pinned digest."),
    ],
)
