"""Who someone is, and what each role may do."""

from typing import Literal, get_args

from msgspec import Struct

Role = Literal["tenant_admin", "security_admin", "platform_operator", "agent_owner", "reviewer", "auditor", "viewer"]
Permission = Literal[
    "read", "audit", "environments", "devices", "users", "confirm", "scan", "findings", "release", "draft", "propose",
    "approve", "deploy", "break-glass",
]  # fmt: skip

ROLES: tuple[Role, ...] = get_args(Role)

_PERMISSIONS: dict[str, tuple[Permission, ...]] = {
    "tenant_admin": ("read", "environments", "users", "release"),
    "security_admin": ("read", "findings", "scan", "release", "draft", "propose", "approve", "deploy", "break-glass"),
    "platform_operator": ("read", "environments", "devices"),
    "agent_owner": ("read", "confirm", "scan", "draft", "propose"),
    "reviewer": ("read", "approve"),
    "auditor": ("read", "audit"),
    "viewer": ("read",),
}


class Principal(Struct, frozen=True):
    """All of it comes from a token. `subject` is what tells two people apart, and `name` is only shown."""

    tenant: str
    subject: str
    name: str
    roles: tuple[str, ...] = ()

    def may(self, permission: Permission) -> bool:
        return any(permission in _PERMISSIONS.get(role, ()) for role in self.roles)
