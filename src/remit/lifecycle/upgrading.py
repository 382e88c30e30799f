"""Replaces the installed remit, and can put the earlier one back.

The new version is installed into a copy of the environment, and tried there on a copy of the state. Then the two
folders of packages are swapped in one step, so hooks never meet a half-installed remit, and rolling back is the
same step again. The environment's path stays as it is, so no host's settings change.
"""

import contextlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Callable, Iterator
from pathlib import Path

import remit
from remit.core import extras
from remit.core.errors import RemitError
from remit.core.files import exchange
from remit.core.home import Home
from remit.gate import upkeep
from remit.hosts import launcher
from remit.lifecycle import backups, releases, units

_INSTALL_SECONDS = 1800


class Environment:
    """A virtual environment: remit's own, or one of the two that are kept inside it."""

    def __init__(self, prefix: Path) -> None:
        self.prefix, self.python = prefix, prefix / "bin" / "python"
        self.packages = prefix / Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
        self.manual = prefix / "share" / "doc" / "remit"

    @property
    def version(self) -> str | None:
        found = importlib.metadata.distributions(name="remit", path=[str(self.packages)])
        return next((each.version for each in found), None)

    def remit(self, home: Home, *words: str) -> None:
        _run(f"remit {' '.join(words)}", [self.python, "-I", "-m", "remit", *words], REMIT_HOME=str(home.root))


def own_environment() -> Environment:
    launcher.refuse_throwaway_environment()
    if sys.prefix == sys.base_prefix:
        remedy = "Upgrade it as you installed it, or install it with `uv tool install` or `pipx install`."
        raise RemitError("remit is not in a virtual environment", remedy)
    own = Environment(Path(sys.prefix))
    if not Path(remit.__file__).is_relative_to(own.packages):
        raise RemitError("remit runs from a checkout", "Update that with git. The service restarts by itself.")
    if not os.access(own.prefix, os.W_OK):
        raise RemitError(f"You may not change {own.prefix}", "Upgrade it as the user who installed it.")
    return own


def earlier_environment(own: Environment) -> Environment:
    return Environment(own.prefix / ".remit-earlier")


@contextlib.contextmanager
def staged(home: Home, own: Environment, source: str, key: Path | None = None) -> Iterator[Environment]:
    """Yield a copy of the environment in which `source` has been installed. With a `key`, it is a signed release."""
    with home.locked("upgrade"), tempfile.TemporaryDirectory(dir=own.prefix, prefix=".remit-release") as scratch:
        new, options = Environment(own.prefix / ".remit-next"), list[str]()
        if key:
            wheel, wheels = releases.unpack(Path(source), key, Path(scratch))
            source, options = str(wheel), ["--no-index", "--find-links", str(wheels)] if wheels else []
        try:
            venv.create(new.prefix, clear=True, symlinks=True)
            shutil.copy(own.prefix / "pyvenv.cfg", new.prefix)
            shutil.copytree(own.packages, new.packages, symlinks=True, dirs_exist_ok=True)
            _install(new, source, options)
            yield new
        finally:
            shutil.rmtree(new.prefix, ignore_errors=True)


def try_on(home: Home, other: Environment, backup: Path | None) -> None:
    """Raise `RemitError` unless that version can read the state in the backup, and serve it."""
    other.remit(home, "--version")
    if backup is None:
        return
    with backup.open("rb") as file, backups.unpacked(home, file, str(backup)) as unpacked:
        trial = unpacked.home
        upkeep.set_up(trial)
        try:
            for words in ("audit verify", "grant list", "service start"):
                other.remit(trial, *words.split())
        finally:
            units.stop(trial)


def switch(home: Home, own: Environment, other: Environment, are_hooks_sound: Callable[[], bool]) -> None:
    """Swap the two. If the service or the hooks worked before and do not afterwards, swap them back."""
    had_sound_hooks, versions = are_hooks_sound(), f"from {own.version} to {other.version}"
    was_running = _swap(home, own, other)
    try:
        if was_running:
            own.remit(home, "service", "start")
        if had_sound_hooks and not are_hooks_sound():
            raise RemitError("A hook did not refuse the test call")
    except RemitError as error:
        _swap(home, own, other)
        if was_running:
            own.remit(home, "service", "start")
        raise RemitError(error.problem, f"So remit {own.version} was put back.") from None
    if home.is_set_up:
        # This is still the earlier code, and the later may have changed the ledger's format.
        with contextlib.suppress(RemitError):
            upkeep.record_notice(home, "upgrade", "remit", f"Changed remit {versions}")


def keep_as_earlier(own: Environment, swapped: Environment) -> None:
    earlier = earlier_environment(own)
    shutil.rmtree(earlier.prefix, ignore_errors=True)
    swapped.prefix.rename(earlier.prefix)


def _swap(home: Home, own: Environment, other: Environment) -> bool:
    for each in (own, other):
        each.manual.mkdir(parents=True, exist_ok=True)
    with units.standstill(home) as was_running:
        exchange(own.packages, other.packages)
        exchange(own.manual, other.manual)
    return was_running


def _install(new: Environment, source: str, options: list[str]) -> None:
    """The old remit is taken out first, so that a source that is something else cannot pass for it."""
    if uv := shutil.which("uv"):
        remove: list[str | Path] = [uv, "pip", "uninstall", "--python", new.python]
        add: list[str | Path] = [uv, "pip", "install", "--python", new.python]
        add += ["--compile-bytecode", "--reinstall-package=remit"]
    else:
        if subprocess.run([new.python, "-I", "-c", "import pip"], capture_output=True, check=False).returncode:
            _run("Installing pip", [new.python, "-I", "-m", "ensurepip"])
        remove = [new.python, "-I", "-m", "pip", "uninstall", "--yes"]
        add = [new.python, "-I", "-m", "pip", "install", "--disable-pip-version-check"]
    _run("Copying the environment", [*remove, "remit"])
    # The new version may need more of an extra's libraries, or later ones.
    names = f"[{','.join(found)}]" if (found := extras.installed()) else ""
    wanted = source + names if os.path.isabs(source) else f"remit{names} @ {source}"
    _run(f"Installing {source}", [*add, *options, "--", wanted])
    if new.version is None:
        raise RemitError(f"{source} is not remit", "Nothing was changed.")


def _run(what: str, argv: list[str | Path], **variables: str) -> None:
    try:
        done = subprocess.run(
            argv,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_INSTALL_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise RemitError(f"{what} took more than {_INSTALL_SECONDS // 60} minutes") from None
    if done.returncode:
        last = [line.strip() for line in (done.stderr or done.stdout).splitlines() if line.strip()][-2:]
        raise RemitError(f"{what} failed: {' '.join(last).rstrip('.')}")
