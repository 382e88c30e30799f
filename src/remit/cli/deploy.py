"""`remit deploy`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from remit.cli import terminal
from remit.cli.terminal import Flag, Json, Yes, say
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.deploy import aws, cloudrun, local
from remit.deploy.deployment import Deployment, prepare
from remit.deploy.needs import API_TOKEN
from remit.deploy.options import Options, Target
from remit.deploy.steps import Plan, carry_out
from remit.gate import upkeep
from remit.tools.project import root_of

_PLANNERS = {"local": local.plan, "cloudrun": cloudrun.plan, "aws": aws.plan}
_Text = Annotated[str, Parameter(show_default=False)]
_Many = Annotated[tuple[str, ...], Parameter(show_default=False)]


def deploy(
    target: Target,
    agent: str | None = None,
    /,
    *,
    plan: Flag = False,
    output: Path | None = None,
    name: _Text = "",
    include: _Many = (),
    secret: _Many = (),
    env: _Many = (),
    package: _Many = (),
    extra: _Many = (),
    base_image: _Text = "",
    publish: _Text = "",
    region: _Text = "",
    subnet: _Text = "",
    project: _Text = "",
    nfs: _Text = "",
    allow: _Text = "",
    public_ip: Flag = False,
    yes: Yes = False,
    json: Json = False,
) -> int:
    """Package one trusted agent with its policies and tools, show the plan, and start it somewhere.

    Parameters
    ----------
    target
        Docker, Google Cloud Run, or AWS Fargate.
    agent
        Which, if the project has several.
    plan
        Only show the plan.
    output
        Only write the bundle, to a new folder or a .tar.gz.
    name
        The name of the container or service, and of its state.
    include
        A file or folder of the project that the agent works on.
    secret
        VARIABLE, for one more secret. In the cloud, VARIABLE=REFERENCE says where one is kept.
    env
        VARIABLE=VALUE, for a setting that is no secret.
    package
        A Debian package for the image.
    extra
        One of remit's extras for the image, such as knowledge.
    base_image
        A Debian image with Python 3.11 or later.
    publish
        For local: PORT or ADDRESS:PORT. The default is 127.0.0.1:8080.
    region
        For cloudrun and aws.
    subnet
        For cloudrun and aws.
    project
        For cloudrun: the Google Cloud project.
    nfs
        For cloudrun: HOST:/SHARE, where the ledger is kept.
    allow
        For aws: the private range that may call it. The default is the VPC's.
    public_ip
        For aws: reach the model from a subnet that has no NAT gateway.
    """
    if output and plan:
        raise UsageError("--plan writes nothing", "Pass --plan or --output.")
    options = Options(name, list(map(Path, include)), list(secret), list(env), list(package), list(extra), base_image)
    options = replace(options, publish=publish, region=region, subnet=subnet, project=project, nfs=nfs)
    options = replace(options, allow=allow, public_ip=public_ip)
    home = Home.locate()
    made = prepare(home, root_of("."), target, agent, options)
    if output:
        _write(made, output, json=json)
        return 0
    made.check()
    chosen = _PLANNERS[target](made)
    if not (json and (plan or yes)):
        _show(made, chosen)
    address = None if plan else _go(home, made, chosen, yes=yes)
    if json:
        places = {each: {"for": why, "from": chosen.secrets[each]} for each, why in made.needs.secrets.items()}
        more = {"secrets": places, "state": chosen.state, "steps": chosen.steps, "written": chosen.files}
        notes = [*made.notes, *chosen.notes]
        terminal.print_json(_facts(made) | more | {"notes": notes, "deployed": bool(address), "address": address})
    return 0 if plan or address else 1


def _go(home: Home, made: Deployment, plan: Plan, *, yes: bool) -> str | None:
    secrets = local.secrets(made) if made.target == "local" else {}
    if not terminal.agrees("Deploy it?", yes=yes):
        return None
    reason = f"Began to deploy {made.bundle.digest} to {made.target} as {made.name}"
    upkeep.record_notice(home, "deploy", made.agent, reason)
    try:
        address = carry_out(plan, made.bundle, secrets, lambda step: say((f"{step.about}…", "bold")))
    except KeyboardInterrupt:
        raise RemitError("It was stopped part of the way", "Run it again to finish.") from None
    say()
    say((f"{made.agent} is at {address}", "green"))
    identity = ' -H "X-Serverless-Authorization: Bearer $(gcloud auth print-identity-token)"' * (
        made.target == "cloudrun"
    )
    for line in (f'curl -H "Authorization: Bearer ${API_TOKEN}"{identity} {address}/api/v1/agents', *plan.afterwards):
        say(f"  {line}")
    return address


def _write(made: Deployment, output: Path, *, json: bool) -> None:
    """A bundle can also be started with no container, so what one would refuse is only said."""
    notes = list(made.notes)
    try:
        made.check()
    except RemitError as error:
        notes.append(f"{error.problem}.")
    made.bundle.write(output)
    if json:
        secrets = {each: {"for": why} for each, why in made.needs.secrets.items()}
        terminal.print_json(_facts(made) | {"secrets": secrets, "notes": notes, "output": os.path.abspath(output)})
        return
    _summarise(made, made.needs.secrets, [], notes)
    say(f"Wrote {output}. In it, with those secrets set: pip install -r requirements.txt && ./start")


def _facts(made: Deployment) -> dict[str, Any]:
    manifest = made.bundle.manifest
    facts = {"target": made.target, "name": made.name, "agent": made.agent, "agents": manifest.agents}
    return facts | {
        "bundle": made.bundle.digest,
        "tools": _tools(made),
        "files": list(made.contents.files),
        "models": [each.title for each in made.needs.models],
        "tier": manifest.tier,
        "variables": manifest.variables,
    }


def _tools(made: Deployment) -> list[str]:
    return [*made.contents.builtins, *(each.name for each in made.contents.tools)]


def _show(made: Deployment, plan: Plan) -> None:
    secrets = {each: f"{why} ({plan.secrets[each]})" for each, why in made.needs.secrets.items()}
    _summarise(made, secrets, [("Name", made.name), ("State", plan.state)], plan.notes + made.notes)
    for number, step in enumerate(plan.steps, 1):
        when = ", unless there is one" * bool(step.unless) + ", if there is one" * bool(step.only_if)
        say(f"{number:>2}. {step.about}{when}")
        say((f"    {step.line}", "dim"))
    say()


def _summarise(made: Deployment, secrets: dict[str, str], more: list[tuple[str, str]], notes: list[str]) -> None:
    files, (first, *others) = list(made.contents.files), made.bundle.manifest.agents
    rows = [("Agent", first + f", with {', '.join(others)}" * bool(others))]
    rows += [("Model", f"{each.title} at {each.settings.base_url}") for each in made.needs.models]
    rows += [("Tools", ", ".join(_tools(made)) or "none"), ("Sandbox", made.needs.tier or "none is needed")]
    rows += [("Files", ", ".join(files[:20]) + f" and {len(files) - 20:,} more" * (len(files) > 20))]
    rows += [("Setting", f"{name}={value}") for name, value in made.bundle.manifest.variables.items()]
    rows += [*(("Secret", f"{name}: {text}") for name, text in secrets.items()), *more, ("Bundle", made.bundle.digest)]
    for title, text in rows:
        terminal.hanging((title.ljust(9), "dim"), text)
    for note in notes:
        terminal.hanging(("Note".ljust(9), "yellow"), note)
    say()
