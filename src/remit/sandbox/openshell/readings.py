"""What a gateway says of itself, and of one sandbox's policy."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from remit.core.errors import RemitError
from remit.core.redaction import recordable
from remit.sandbox.openshell import policies
from remit.sandbox.openshell.stubs import api, schema

State = Literal[
    "unconfigured",
    "configured_unreachable",
    "identity_unconfirmed",
    "handshake_verified",
    "policy_readable",
]

_SELF_APPROVING = "whatever the gateway approves by itself, since proposal_approval_mode is auto"


@dataclass(frozen=True, slots=True)
class Health:
    name: str
    endpoint: str
    state: State
    detail: str
    checked_at: datetime
    version: str = ""

    @property
    def is_ok(self) -> bool:
        return self.state in ("handshake_verified", "policy_readable")


@dataclass(frozen=True, slots=True)
class Reading:
    """`rules` and `digest` are of all that the sandbox is given. `snapshot` and `text` are of its own policy.

    `imposed` are the rules that come from elsewhere, such as a provider, and that no change to its own can remove.
    """

    sandbox_id: str
    revision: int
    digest: str
    rules: tuple[str, ...]
    is_loaded: bool
    snapshot: str
    phase: str = "ready"
    # Why it will not be loaded, if that is known.
    failure: str = ""
    imposed: tuple[str, ...] = ()
    text: str = ""


def phase_of(sandbox: api.Sandbox) -> str:
    known = sandbox.status.phase in api.SandboxPhase.values()
    return api.SandboxPhase.Name(sandbox.status.phase).removeprefix("SANDBOX_PHASE_").lower() if known else "unknown"


def reading_of(
    sandbox: api.Sandbox, given: schema.GetSandboxConfigResponse, status: api.GetSandboxPolicyStatusResponse
) -> Reading:
    own, phase = status.revision, phase_of(sandbox)
    if not (sandbox.metadata.id and own.version and own.policy.ByteSize() and given.policy.ByteSize()):
        raise RemitError(
            f"The gateway gave no policy for the sandbox {recordable(sandbox.metadata.name)}",
            "Wait until it has started, or create it with --policy.",
        )
    approves = given.settings["proposal_approval_mode"].value.string_value == "auto"
    rules = tuple(sorted(policies.described(given.policy) + (_SELF_APPROVING,) * approves))
    failure = ""
    if given.policy_source == schema.POLICY_SOURCE_GLOBAL:
        failure = "the gateway's global policy takes its place"
    elif own.status == api.POLICY_STATUS_FAILED:
        failure = own.load_error or "the sandbox gave no reason"
    elif sandbox.status.configuration_admission.state == api.CONFIGURATION_ADMISSION_STATE_REJECTED:
        failure = sandbox.status.configuration_admission.error or "the sandbox rejected its configuration"
    is_current = own.status == api.POLICY_STATUS_LOADED and status.active_version == own.version
    return Reading(
        sandbox.metadata.id,
        own.version,
        policies.digest_of_rules(rules),
        rules,
        is_current and phase == "ready" and not failure,
        policies.snapshot_of(own.policy),
        phase,
        recordable(failure, 400).rstrip("."),
        tuple(sorted({*rules} - {*policies.described(own.policy)})),
        policies.as_yaml(own.policy),
    )
