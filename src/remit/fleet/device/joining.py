"""Joining a fleet with a code, and leaving it."""

import contextlib
import platform
import re
import secrets
import shutil
from collections.abc import Mapping

import remit
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError, UsageError
from remit.core.files import create_secret, sync_folder
from remit.core.home import Home
from remit.core.signing import Signer
from remit.discovery.inventory import place_variables
from remit.fleet.device import link
from remit.fleet.device.member import Member, next_key
from remit.fleet.wire import KEY_IN_CODE, Join, Leave, Reply, Request
from remit.gate import upkeep
from remit.gate.membership import Membership, has_joined
from remit.hosts.registry import HOSTS

_CODE = re.compile(rf"[!-~]{{1,200}}\.([0-9a-f]{{{KEY_IN_CODE}}})")
_FOR_NETWORK = ("HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "DOCKER_HOST")
_LEAVING_SECONDS = 5


class Joining:
    def __init__(self, home: Home, url: str, code: str, name: str | None) -> None:
        if has_joined(home):
            raise RemitError("This device is in a fleet already", "See `remit fleet status`, or `remit fleet leave`.")
        self.url, self._home, self._code = link.checked_url(url), home, code.strip()
        if not (found := _CODE.fullmatch(self._code)):
            raise UsageError("That is not a whole code", "Copy all of it, with the part after the dot.")
        self.name = (platform.node() if name is None else name).strip()
        if not (self.name.isprintable() and 0 < len(self.name) <= limits.NAME_CHARS):
            raise UsageError(f"A device's name is one line of 1 to {limits.NAME_CHARS} characters", "Pass --name.")
        self._fleet_key, self._sent = found[1], 0
        # It is kept until the reply comes, since only the same key may use the code again.
        self._key = home.device_key.with_name(f"joining-{digest_of(self._code)[7:23]}")

    def preview(self) -> Reply:
        """This changes nothing, here or there."""
        signer = Signer.load(self._key) if self._key.exists() else Signer(secrets.token_bytes(32))
        return self._ask(signer, is_preview=True)

    def join(self, environment: Mapping[str, str]) -> Membership:
        home = self._home
        upkeep.set_up(home)
        with contextlib.suppress(FileExistsError):
            create_secret(self._key)
        reply = self._ask(Signer.load(self._key), is_preview=False)
        names = {*_FOR_NETWORK, *map(str.lower, _FOR_NETWORK), *(host.folder_variable for host in HOSTS.values())}
        membership = Membership(
            url=self.url,
            device=reply.device,
            name=self.name,
            tenant=reply.tenant,
            environment=reply.environment,
            fleet_key=reply.fleet_key,
            variables=place_variables(environment) | {name: environment[name] for name in names & set(environment)},
        )
        shutil.rmtree(home.fleet, ignore_errors=True)
        home.fleet.mkdir(mode=0o700)
        membership.save(home)
        self._key.replace(home.device_key)
        sync_folder(home.device_key.parent)
        Member(home).record(
            "fleet-join", f"Joined {reply.environment} of {reply.tenant}, at {self.url}", "command-line"
        )
        return membership

    def _ask(self, signer: Signer, *, is_preview: bool) -> Reply:
        system = f"{platform.system()} {platform.machine()}"
        says = Join(code=self._code, name=self.name, system=system, version=remit.__version__, is_preview=is_preview)
        self._sent = link.after(self._sent)
        request = Request(device="", sent=self._sent, fleet_key=self._fleet_key, says=says)
        try:
            return link.exchange(self.url, request, signer)
        except link.RefusedError as error:
            raise RemitError(error.problem) from None


def leave(home: Home) -> str | None:
    """Return why the control plane could not be told, if so. This waits for no lock, and needs nothing to be sound."""
    untold = None
    try:
        Member(home, _LEAVING_SECONDS).say(Leave())
    except (RemitError, OSError) as error:
        untold = error.problem if isinstance(error, RemitError) else str(error)
    # In one step, so that a sync under way has nowhere to write.
    gone = home.fleet.with_name(f".fleet-{secrets.token_hex(4)}")
    with contextlib.suppress(FileNotFoundError):
        home.fleet.rename(gone)
    for key in (home.device_key, next_key(home)):
        key.unlink(missing_ok=True)
    shutil.rmtree(gone, ignore_errors=True)
    with contextlib.suppress(RemitError, OSError):
        upkeep.record_notice(
            home, "fleet-leave", "fleet", "Left the fleet" + ", which could not be told" * bool(untold)
        )
    return untold
