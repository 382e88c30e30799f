"""The audit trail, and who has which roles."""

from typing import Annotated, get_args

from pydantic import Field

from remit.automation.store import ConflictError
from remit.fleet.control.fields import Given, Name, Paging, Time, page
from remit.fleet.control.plane import Act, Row, action
from remit.fleet.control.roles import Permission, Role
from remit.fleet.control.tables import audit, users


class AuditQuery(Paging):
    """`since` is included, and `until` is not."""

    after: Annotated[int, Field(ge=1, lt=2**63)] | None = None  # type: ignore[assignment]
    actor: Name | None = None
    action: Name | None = None
    kind: Name | None = None
    subject: Name | None = None
    since: Time | None = None
    until: Time | None = None


class Assignment(Given):
    subject: Name
    roles: list[Role]


@action("GET", "/audit", "audit")
def list_audit(act: Act, query: AuditQuery) -> Row:
    within = [audit.c.created_at >= query.since] if query.since else []
    return page(act, audit, query, *within, *[audit.c.created_at < query.until] if query.until else ())


@action("GET", "/me", "read")
def me(act: Act) -> Row:
    who = act.who
    about = {"tenant": who.tenant, "subject": who.subject, "name": who.name, "roles": list(who.roles)}
    gateways = sorted(gateway for tenant, gateway in act.plane.settings.gateways if tenant == who.tenant)
    return about | {"permissions": list(filter(who.may, get_args(Permission))), "gateways": gateways}


@action("GET", "/users", "users")
def list_users(act: Act, query: Paging) -> Row:
    """Those who have been given roles here, as well as any that their tokens bring."""
    return page(act, users, query)


@action("PUT", "/users", "users")
def assign_roles(act: Act, body: Assignment) -> Row:
    if body.subject == act.who.subject:
        raise ConflictError("Someone else must change your roles")
    act.delete(users, subject=body.subject)
    act.record("user.assigned", body.subject, roles=(roles := sorted(set(body.roles))))
    return act.add(users, subject=body.subject, roles=roles) if roles else {"subject": body.subject, "roles": roles}
