"""What a bundle's entry point does once its digests are checked: take the state, trust the bundle, become `up`."""

import argparse
import contextlib
import fcntl
import os
import secrets
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_bytes
from remit.core.home import Home
from remit.core.text import visible
from remit.deploy.bundle import MANIFEST, Manifest
from remit.deploy.installing import install
from remit.sandbox import contained
from remit.sandbox.granted import Extras, Site, bare_plan
from remit.sandbox.plan import Limits
from remit.sandbox.tiers import tier_named

# File systems whose locks, or whose writes in place, SQLite cannot rely on.
_UNSOUND = ("fuse.gcsfuse", "fuse.s3fs", "fuse.mountpoint-s3", "fuse.rclone")
_FLEETING = ("overlay", "tmpfs")


def start(bundle: Path, arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "start", description="Serve this bundle's agent. Other options go to `remit up`.", allow_abbrev=False
    )
    parser.add_argument(
        "--state",
        type=Path,
        default=os.environ.get("REMIT_STATE") or bundle / "state",
        help="where the project and the ledger are kept",
    )
    parser.add_argument("--port", default=os.environ.get("PORT") or "8080", help="for the API and HTTP input")
    parser.add_argument("--bind", default="127.0.0.1", help="the address to listen on")
    parser.add_argument("--check", action="store_true", help="only check the bundle, its secrets and its sandbox")
    parser.add_argument("--own-folder", action="store_true", help="begin a new folder in the state, as a new machine")
    options, others = parser.parse_known_args(arguments)
    try:
        data = read_bytes(bundle / MANIFEST, limits.SETTINGS_BYTES)
        manifest = msgspec.json.decode(data, type=Manifest)
        _check(manifest)
        if options.check:
            print(f"{manifest.agent} can run here.")
            return
        state, home = take_state(options.state.resolve(), is_own=options.own_folder)
        os.chdir(install(bundle, manifest, digest_of(data), state, home))
    except (RemitError, OSError) as error:
        sys.exit(f"remit: {visible(str(error))}")
    variables = manifest.variables | {name: value for name, value in os.environ.items() if value}
    variables |= {"REMIT_HOME": str(home.root), "PYTHONPATH": str(bundle / "lib")}
    words = ["--agent", manifest.agent, "--port", options.port, "--http-port", options.port]
    words += ["--bind", options.bind, "--http-bind", options.bind, *others]
    # An agent can write in the project, so -P keeps that folder off the import path.
    os.execve(sys.executable, [sys.executable, "-P", "-m", "remit", "up", *words], variables)  # noqa: S606


def _check(manifest: Manifest) -> None:
    if missing := [name for name in manifest.secrets if not os.environ.get(name)]:
        raise RemitError(f"These secrets are not set: {', '.join(missing)}", "Give each as a variable.")
    # Any other tier has options in the project, and says what is wrong at its first call.
    if manifest.tier == "bubblewrap" and sys.platform == "linux":
        with tempfile.TemporaryDirectory(prefix="remit-") as folder:
            site = Site(folder, "/tmp", os.path.realpath(Path.home()), (), {"PATH": os.defpath})
            plan = bare_plan(site, Extras(limits=Limits(seconds=20)))
            try:
                contained.run(Home(Path(folder)), tier_named(manifest.tier), plan, ["/bin/sh", "-c", ":"])
            except RemitError as error:
                problem = f"The tools of {manifest.agent} need a sandbox, and {error.problem}"
                raise RemitError(problem, error.remedy) from None


def take_state(state: Path, *, is_own: bool) -> tuple[Path, Home]:
    if is_own and not os.environ.get("REMIT_DATABASE_URL"):
        raise RemitError("With --own-folder, each start would lose the jobs and holds", "Set REMIT_DATABASE_URL.")
    if is_own:
        state /= f"{times.now():%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
    home = Home.locate() if os.environ.get("REMIT_HOME") and not is_own else Home(state / "home")
    with contextlib.suppress(OSError):
        check_disk(home.root, Path("/proc/self/mounts").read_text(), is_image="REMIT_STATE" in os.environ)
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(state / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except PermissionError:
        raise RemitError(f"{state} cannot be written", f"Give its volume to the user {os.getuid()}.") from None
    _wait_for(lock, state)
    # `remit up` holds it for as long as it lives.
    os.set_inheritable(lock, True)
    return state, home


def check_disk(folder: Path, mounts: str, *, is_image: bool) -> None:
    entries = (line.split() for line in mounts.splitlines())
    kinds = {point.replace("\\040", " "): kind for _, point, kind, *_ in entries}
    kind = next((kinds[str(each)] for each in (folder, *folder.parents) if str(each) in kinds), "")
    if kind in _UNSOUND:
        raise RemitError(f"{folder} is on {kind}, where the ledger would be damaged", "Use a disk, or NFS.")
    if is_image and kind in _FLEETING:
        raise RemitError(f"{folder} is on {kind}, so the ledger would be lost", "Mount a volume at REMIT_STATE.")


def _wait_for(lock: int, state: Path) -> None:
    """SQLite's WAL is shared through memory, so two machines must never have one ledger open."""
    deadline, has_said = time.monotonic() + limits.DEPLOY_HANDOVER_SECONDS, False
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not has_said:
            print(f"remit: Waiting for whatever is using {state} to stop.", file=sys.stderr, flush=True)
        has_said = True
        time.sleep(0.2)
    raise RemitError(f"Another remit is using {state}", "Stop it, or give this one a state of its own.")
