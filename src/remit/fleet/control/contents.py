"""What a policy says, and whether its back end can enforce that."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from remit.authority.bundles import TeamPolicy
from remit.authority.terms import with_mode
from remit.core import extras
from remit.core.decisions import Mode
from remit.core.errors import RemitError
from remit.fleet.control import tables
from remit.fleet.control.fields import Given, Name, Text
from remit.fleet.control.plane import Act, Row
from remit.gate.team_check import check_policy

if TYPE_CHECKING:
    from remit.sandbox.openshell.backend import Compiled

TEXTS = ("grant", "cedar", "contracts", "address_book")
STRENGTH = {"audit_only": 0, "warn": 1, "block": 2}


class Content(Given):
    """With no `bindings`, it is for every device of its environment, now and later. `binaries` are for OpenShell."""

    mode: Literal["audit_only", "warn", "block"] = "audit_only"
    grant: Text = ""
    cedar: Text = ""
    contracts: Text = ""
    address_book: Text = ""
    approvals: Literal["device", "team"] = "device"
    probe: Annotated[Text, Field(max_length=2000)] = ""
    bindings: Annotated[list[Name], Field(max_length=1000)] = []
    binaries: Annotated[list[Name], Field(max_length=100)] = []


def team_policy(policy: str, name: str, change: str, content: Row, agents: tuple[str, ...] = ()) -> TeamPolicy:
    texts = {key: content[key] for key in (*TEXTS, "approvals", "probe")}
    return TeamPolicy(id=policy, name=name, change=change, mode=Mode(content["mode"]), agents=agents, **texts)


def compiled(content: Row) -> "Compiled":
    extras.require("openshell", "openshell")
    from remit.sandbox.openshell.backend import compile_grant

    return compile_grant(with_mode(content["grant"], Mode(content["mode"])), content["binaries"])


def problems_of(act: Act, policy: Row) -> list[str]:
    content, problems = policy["content"], list[str]()
    scope = {"environment": policy["environment"], "backend": policy["backend"], "state": "active"}
    known = {each["id"] for each in act.every(tables.bindings, tables.bindings.c.id.in_(content["bindings"]), **scope)}
    problems += (
        f"{each} is not an active {policy['backend']} binding of this environment."
        for each in content["bindings"]
        if each not in known
    )
    if not any(content[each].strip() for each in TEXTS):
        return [*problems, "It says nothing. Give it a Grant, Cedar policies, contracts or an address book."]
    problems += check_policy(team_policy(policy["id"], policy["name"], "", content))
    if policy["backend"] == "openshell" and not problems:
        unused = [each for each in (*TEXTS[1:], "probe") if content[each].strip()]
        problems += (f"OpenShell enforces only a Grant, so `{each}` would do nothing." for each in unused)
        problems += ["It needs a binding, to say which sandbox it is for."] * (not content["bindings"])
        try:
            compiled(content)
        except RemitError as error:
            problems.append(str(error))
    return problems
