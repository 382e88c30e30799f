"""Drafting and validating a policy. A draft is in force nowhere."""

from typing import Literal

from remit.automation.store import ConflictError
from remit.fleet.control.contents import Content, problems_of
from remit.fleet.control.fields import Name, Paging, page
from remit.fleet.control.plane import Act, Row, action
from remit.fleet.control.tables import changes, environments, policies


class NewPolicy(Content):
    name: Name
    environment: Name
    backend: Literal["devices", "openshell"] = "devices"


class PolicyQuery(Paging):
    environment: Name | None = None


@action("GET", "/policies", "read")
def list_policies(act: Act, query: PolicyQuery) -> Row:
    found = page(act, policies, query, without=("content",))
    latest = {
        each["id"]: each for each in act.every(changes, changes.c.id.in_([each["latest"] for each in found["items"]]))
    }
    return found | {"items": [each | {"deployed": _deployed(latest.get(each["latest"]))} for each in found["items"]]}


@action("POST", "/policies", "draft")
def create_policy(act: Act, body: NewPolicy) -> Row:
    environment = act.get(environments, body.environment)
    if act.first(policies, environment=environment["id"], name=body.name):
        raise ConflictError(f"{environment['name']} has a policy {body.name} already")
    own = {"environment": environment["id"], "name": body.name, "backend": body.backend}
    made = act.add(policies, state="draft", content=_content(body), problems=[], authors=[act.who.subject], **own)
    act.record("policy.drafted", made["id"], name=body.name)
    return made


@action("GET", "/policies/{policy}", "read")
def get_policy(act: Act, policy: Row) -> Row:
    return policy | {"deployed": _deployed(act.first(changes, id=policy["latest"]))}


@action("PUT", "/policies/{policy}", "draft")
def edit_policy(act: Act, policy: Row, body: Content) -> Row:
    """Whoever edits a draft cannot approve the change that it becomes."""
    if _content(body) == policy["content"]:
        return policy
    act.record("policy.drafted", policy["id"], name=policy["name"])
    authors = sorted({*policy["authors"], act.who.subject})
    return act.set(policies, policy, state="draft", content=_content(body), problems=[], authors=authors)


@action("POST", "/policies/{policy}/validate", "draft")
def validate_policy(act: Act, policy: Row) -> Row:
    """Its `problems` say why it is still a draft."""
    problems = problems_of(act, policy)
    act.record("policy.validated", policy["id"], problems=len(problems))
    return act.set(policies, policy, state="draft" if problems else "validated", problems=problems)


def _content(body: Content) -> Row:
    """A browser sends CRLF, and a pasted file may begin with a byte-order mark. Neither is a change."""
    given = body.model_dump(include=set(Content.model_fields))
    texts = {
        name: text.removeprefix("\ufeff").replace("\r\n", "\n") for name, text in given.items() if isinstance(text, str)
    }
    return given | texts | {"bindings": sorted(set(body.bindings))}


def _deployed(change: Row | None) -> Row | None:
    if change is None:
        return None
    return {"change": change["id"], "state": change["state"], "mode": change["content"] and change["content"]["mode"]}
