"""A channel to one gateway: mutual TLS unless it is on this machine, a deadline for each call, and no retries."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes
from remit.core.redaction import recordable
from remit.sandbox.openshell.registry import Registered, address_of
from remit.sandbox.openshell.stubs import grpc, model, service

R = TypeVar("R")

_Code = grpc.StatusCode
_CHECK = "Check it with `remit openshell check`."
# The gateway gives these before it has changed anything. After any other, it may have.
_REFUSALS = {
    _Code.INVALID_ARGUMENT: "",
    _Code.FAILED_PRECONDITION: "",
    _Code.ALREADY_EXISTS: "",
    _Code.ABORTED: "Try again.",
    _Code.NOT_FOUND: "See `openshell sandbox list`.",
    _Code.PERMISSION_DENIED: "Ask its administrator for a role in the workspace.",
    _Code.UNAUTHENTICATED: "Check the certificates in the gateway's mtls folder.",
    _Code.UNIMPLEMENTED: "remit needs OpenShell 0.1.",
}
_OPTIONS = [
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.max_receive_message_length", limits.OPENSHELL_REPLY_BYTES),
]


class GatewayError(RemitError):
    """A call failed. Unless it `was_refused`, the gateway may still have acted on it."""

    def __init__(self, gateway: str, doing: str, error: grpc.RpcError) -> None:
        self.code, self.said = error.code(), recordable(" ".join((error.details() or "").split()), 400).rstrip(".")
        self.was_refused = self.code in _REFUSALS
        verb = "refused to" if self.was_refused and self.code is not _Code.NOT_FOUND else "could not"
        problem = f"The gateway {gateway} {verb} {doing}: {self.said or self.code.name}"
        super().__init__(problem, _REFUSALS.get(self.code, _CHECK))


class Connection:
    def __init__(self, gateway: Registered, workspace: str) -> None:
        self.name, self.scope = gateway.name, model.WorkspaceSelector(workspace=workspace)
        self._channel = _channel(gateway)
        self.stub: Any = service.OpenShellStub(self._channel)

    def call(self, doing: str, method: Callable[..., Any], request: Any, _reply: type[R], seconds: float = 0) -> R:
        try:
            reply: R = method(request, timeout=seconds or limits.OPENSHELL_CALL_SECONDS)
        except grpc.RpcError as error:
            raise GatewayError(self.name, doing, error) from None
        return reply

    def close(self) -> None:
        self._channel.close()


def _channel(gateway: Registered) -> grpc.Channel:
    target, has_tls, is_local = address_of(gateway)
    if gateway.auth not in ("", "mtls", "plaintext"):
        raise RemitError(
            f"The gateway {gateway.name} signs people in with {gateway.auth}, which remit does not do",
            "Register it with a client certificate.",
        )
    files = [Path(gateway.certificates, name) for name in ("ca.crt", "tls.key", "tls.crt")]
    authority, key, certificate = (
        read_bytes(file, limits.OPENSHELL_SETTINGS_BYTES) if gateway.certificates and file.exists() else None
        for file in files
    )
    if not is_local and not (has_tls and authority and key and certificate):
        folder = gateway.certificates or "the mtls folder that `openshell gateway add` makes"
        raise RemitError(
            f"The gateway {gateway.name} is on another machine, so it needs HTTPS and a client certificate",
            f"Use https://, and put ca.crt, tls.crt and tls.key in {folder}.",
        )
    # Without the scheme, a host called `unix` would name a socket.
    if not has_tls:
        return grpc.insecure_channel(f"dns:///{target}", _OPTIONS)
    identity = (key, certificate) if key and certificate else (None, None)
    return grpc.secure_channel(f"dns:///{target}", grpc.ssl_channel_credentials(authority, *identity), _OPTIONS)
