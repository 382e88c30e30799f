"""Checks a gateway, and reads, changes and restores a sandbox's policy. Every method blocks.

A change is sent at most once. `RemitError` from one says what the sandbox now has; `CutShortError`, that nobody knows.
"""

import re
import secrets
import time
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Self

from remit.core import limits, times
from remit.core.errors import CutShortError, RemitError
from remit.core.redaction import recordable
from remit.sandbox.openshell import policies, registry
from remit.sandbox.openshell.compiling import Compiled, compile_grant
from remit.sandbox.openshell.connection import Connection, GatewayError
from remit.sandbox.openshell.readings import Health, Reading, reading_of
from remit.sandbox.openshell.registry import Registered
from remit.sandbox.openshell.stubs import api, grpc, schema

__all__ = ["Compiled", "Gateway", "Reading", "compile_grant"]

# The gateway keeps this with the revision, which is how a change whose reply was lost is recognised.
_MARK = "remit-change"
_TRIES = 3
_LOOK = "Read it back before you try again: `remit openshell show`."


class MovedError(RemitError):
    """The sandbox or its policy is no longer the one that was expected. Nothing was changed."""


class NotLoadedError(RemitError):
    """The gateway stored the change, but it is not what is in force. `reading` is what a rollback must expect."""

    def __init__(self, problem: str, reading: Reading) -> None:
        super().__init__(problem, "Roll it back, or apply another policy.")
        self.reading = reading


class Gateway:
    """With no name, it is the active one. Nothing is looked up or contacted until a method is called."""

    def __init__(self, name_or_endpoint: str | Registered = "", *, workspace: str = "default") -> None:
        self._given, self.workspace = name_or_endpoint, workspace

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "connection" in vars(self):
            vars(self).pop("connection").close()

    @cached_property
    def registered(self) -> Registered:
        return registry.find(self._given) if isinstance(self._given, str) else self._given

    @cached_property
    def connection(self) -> Connection:
        return Connection(self.registered, self.workspace)

    def check(self, sandbox: str = "") -> Health:
        """Shake hands, and read the policy of `sandbox` if one is named. A failure is a state, and is not raised."""
        try:
            link = self.connection
        except (RemitError, OSError) as error:
            known = vars(self).get("registered") or Registered(str(self._given), "")
            name, endpoint = (re.sub(r"(?<=://)[^/]*@", "", each) for each in (known.name, known.endpoint))
            return Health(name, endpoint, "unconfigured", str(error), times.now())
        health, seconds = partial(Health, link.name, self.registered.endpoint), limits.OPENSHELL_CHECK_SECONDS
        version = ""
        try:
            reply = link.call("answer", link.stub.Health, api.HealthRequest(), api.HealthResponse, seconds)
            version = recordable(reply.version, 64)
            # Before 0.1, the same fields of a request meant other things.
            if reply.status != api.SERVICE_STATUS_HEALTHY or not re.match(r"v?(?!0\.0\.)\d+\.\d+", version):
                detail = f"It does not say that it is a healthy OpenShell of 0.1 or later ({version or 'no version'})."
                return health("identity_unconfirmed", detail, times.now(), version)
            # Anyone may ask for its health. This shows that it knows who we are.
            listing = api.ListSandboxesRequest(workspace_scope=link.scope, page_size=1)
            link.call("list sandboxes", link.stub.ListSandboxes, listing, api.ListSandboxesResponse, seconds)
        except GatewayError as error:
            is_absent = error.code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
            if is_absent and not re.search(r"(?i)ssl|tls|certificate|peer name", error.said):
                return health("configured_unreachable", f"It did not answer: {error.said}.", times.now(), version)
            return health("identity_unconfirmed", f"{error.problem}.", times.now(), version)
        if not sandbox:
            return health("handshake_verified", f"OpenShell {version} answered.", times.now(), version)
        try:
            detail = f"OpenShell {version} has revision {self.read(sandbox).revision} for {sandbox}."
        except RemitError as error:
            return health("handshake_verified", str(error), times.now(), version)
        return health("policy_readable", detail, times.now(), version)

    def read(self, sandbox: str) -> Reading:
        return self._read(sandbox)[0]

    def apply(self, sandbox: str, compiled: Compiled, *, expected: Reading) -> Reading:
        """Replace the network policies, and return the reading that shows them loaded."""
        refuse_imposed(sandbox, expected)
        policy = policies.from_snapshot(expected.snapshot)
        policy.ClearField("network_policies")
        policy.network_policies.MergeFrom(policies.from_snapshot(compiled.section).network_policies)
        reading = self._change(sandbox, policy, expected)
        if reading.digest != compiled.digest:
            wrong = policies.difference(compiled.rules, reading.rules)
            raise NotLoadedError(f"The sandbox {sandbox} loaded other rules than those sent ({wrong})", reading)
        return reading

    def restore(self, sandbox: str, snapshot: str, *, expected: Reading) -> Reading:
        """Put back exactly the policy of an earlier reading, as a new revision."""
        policy = policies.from_snapshot(snapshot)
        reading = self._change(sandbox, policy, expected)
        if policies.from_snapshot(reading.snapshot) != policy:
            raise NotLoadedError(f"The sandbox {sandbox} loaded another policy than the snapshot", reading)
        return reading

    def find(self, sandbox: str) -> api.Sandbox:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,252}", sandbox):
            raise RemitError(f"{sandbox[:80]!r} is not a sandbox's name", "See `openshell sandbox list`.")
        link = self.connection
        request = api.GetSandboxRequest(workspace_scope=link.scope, name=sandbox)
        return link.call(f"find the sandbox {sandbox}", link.stub.GetSandbox, request, api.SandboxResponse).sandbox

    def _read(self, name: str) -> tuple[Reading, int, str]:
        """Return the reading, the version that a write must still find, and the revision's mark."""
        link, doing = self.connection, f"read the policy of {name}"
        effective = schema.GetSandboxConfigRequest(workspace_scope=link.scope, name=name)
        latest = api.GetSandboxPolicyStatusRequest(workspace_scope=link.scope, sandbox=name)
        # It takes several calls, each by name. They are of one moment only if nothing has moved between them.
        for _ in range(_TRIES):
            first = self.find(name)
            given = link.call(doing, link.stub.GetSandboxConfig, effective, schema.GetSandboxConfigResponse)
            status = link.call(doing, link.stub.GetSandboxPolicyStatus, latest, api.GetSandboxPolicyStatusResponse)
            last = self.find(name)
            if first.metadata.id == last.metadata.id and given.version == status.revision.version:
                mark = status.revision.provenance.get(_MARK, "")
                return reading_of(last, given, status), first.metadata.resource_version, mark
        raise RemitError(f"The sandbox {name} kept changing while it was read", "Try again.")

    def _change(self, name: str, policy: policies.Policy, expected: Reading) -> Reading:
        link, mark = self.connection, secrets.token_hex(16)
        for tries_left in reversed(range(_TRIES)):
            now, version, _ = self._read(name)
            _refuse_unless_changeable(name, policy, now, expected)
            if now.is_loaded and policies.from_snapshot(now.snapshot) == policy:
                return now
            request = api.UpdateConfigRequest(
                workspace_scope=link.scope,
                sandbox=name,
                policy=policy,
                expected_resource_version=version,
                annotations={_MARK: mark},
            )
            try:
                link.call(f"change the policy of {name}", link.stub.UpdateConfig, request, api.UpdateConfigResponse)
            except GatewayError as error:
                if not error.was_refused:
                    return self._settled(name, now, mark, is_stored=False)
                # Any news of the sandbox's status moves the version too. It wrote nothing, so look again.
                if error.code is not grpc.StatusCode.ABORTED or not tries_left:
                    raise
            else:
                break
        return self._settled(name, now, mark, is_stored=True)

    def _settled(self, name: str, before: Reading, mark: str, *, is_stored: bool) -> Reading:
        began = time.monotonic()
        for _ in waiting(limits.OPENSHELL_LOAD_SECONDS):
            try:
                now, _version, found = self._read(name)
            except RemitError:
                pass  # It may be back in a moment. Until it is, nothing is known.
            else:
                if now.sandbox_id != before.sandbox_id or (now.revision != before.revision and found != mark):
                    raise CutShortError(f"Someone else changed or replaced {name} while its policy was sent", _LOOK)
                is_stored = is_stored or found == mark
                if found == mark and now.failure:
                    raise NotLoadedError(f"{name} did not load revision {now.revision}: {now.failure}", now)
                if found == mark and now.is_loaded:
                    return now
            if not is_stored and time.monotonic() - began > limits.OPENSHELL_LOOKUP_SECONDS:
                break
        if is_stored:
            raise CutShortError(f"The gateway has the new policy, but {name} was not seen to load it", _LOOK)
        raise CutShortError(f"The gateway's reply was lost, and the new policy of {name} may yet arrive", _LOOK)


def waiting(seconds: float) -> Iterator[None]:
    """Yield at once, and then ever less often until the time is up."""
    deadline, pause = time.monotonic() + seconds, 0.02
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, 1)
        yield


def refuse_imposed(name: str, now: Reading) -> None:
    if now.imposed:
        extra = policies.difference((), now.imposed)
        raise RemitError(
            f"The sandbox {name} is given rules that its own policy cannot take away ({extra})",
            "Detach its providers, and remove any global policy or automatic approval.",
        )


def _refuse_unless_changeable(name: str, policy: policies.Policy, now: Reading, expected: Reading) -> None:
    again = "Nothing was changed. Look at it again."
    if now.sandbox_id != expected.sandbox_id:
        raise MovedError(f"The sandbox {name} has been replaced by another of that name", again)
    if (now.revision, now.digest, now.snapshot) != (expected.revision, expected.digest, expected.snapshot):
        raise MovedError(f"The policy of {name} has changed since revision {expected.revision} was read", again)
    if changed := policies.static_changes(policies.from_snapshot(now.snapshot), policy):
        raise RemitError(f"{' and '.join(changed)} cannot change once a sandbox is created", "Create another.")
    if now.phase != "ready":
        raise RemitError(f"The sandbox {name} is {now.phase}, so it would not load a policy", "Start it first.")
