"""Takes one Skill out of a git repository. Nothing is checked out, so no hook, filter or submodule runs."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path

from remit.authority.records import SkillSource
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.redaction import recordable
from remit.skills import downloads, finding

_SETTINGS = ("core.hooksPath=/dev/null", "fetch.unpackLimit=1", "maintenance.auto=false", "gc.auto=0")
_AS_STORED = "* -filter -text -ident -export-subst -export-ignore !working-tree-encoding\n"
_CAN_PIN_ADDRESS = (2, 37)


def export(source: SkillSource, folder: Path, archive: Path) -> str:
    """Write the Skill as a ZIP, and return its commit."""
    (folder / "info").mkdir(parents=True)
    _git(folder, "init", "--quiet", "--bare", "--template=")
    (folder / "info/attributes").write_text(_AS_STORED)
    fetching = ("fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules")
    _git(folder, *_dialling(folder, source), *fetching, "--", source.location, source.ref or "HEAD")
    commit = _git(folder, "rev-parse", "FETCH_HEAD^{commit}").strip()
    paths = _git(folder, "ls-tree", "-r", "-z", "--name-only", commit).split("\0")
    inside = finding.choose(finding.holding_skills(paths), source.skill, source.location)
    _git(folder, "archive", "--format=zip", f"--output={archive}", f"{commit}:{'' if inside == '.' else inside}")
    return commit


def _dialling(folder: Path, source: SkillSource) -> list[str]:
    if not source.location.lower().startswith("https://"):
        return []
    if tuple(map(int, re.findall(r"\d+", _git(folder, "version"))[:2])) < _CAN_PIN_ADDRESS:
        raise RemitError("This git cannot be held to a checked address", "Install git 2.37 or later, or give a ZIP.")
    where = downloads.checked(source.location)
    found = downloads.resolve(where, is_private=source.is_private)
    addresses = ",".join(f"[{each}]" if ":" in each else each for each in found)
    pinned = f"http.curloptResolve={where.hostname}:{where.port or 443}:{addresses}"
    return ["-c", pinned, "-c", "http.followRedirects=false", "-c", "http.proxy="]


def _limit_files() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limits.REPOSITORY_BYTES, limits.REPOSITORY_BYTES))


def _git(folder: Path, *arguments: str) -> str:
    kept = {
        name: value for name, value in os.environ.items() if not re.match(r"GIT_(?!SSH|SSL|ASKPASS|EXEC_PATH)", name)
    }
    environment = kept | {"GIT_DIR": str(folder), "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:ssh:file"}
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    pipes = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=pipes,
            stderr=pipes,
            preexec_fn=_limit_files,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise RemitError("git is not installed", "Install it, or give a ZIP.") from None
    with process:
        try:
            output, errors = process.communicate(timeout=limits.DOWNLOAD_SECONDS)
        except subprocess.TimeoutExpired:
            raise RemitError(f"git took more than {limits.DOWNLOAD_SECONDS} seconds") from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        said = recordable(" ".join(errors.decode(errors="replace").split()).rstrip("."))
        size = f"{limits.REPOSITORY_BYTES // limits.MIB} MiB"
        raise RemitError(
            f"git failed: {said}", f"Check the address and the branch. It must not redirect, or be over {size}."
        )
    return os.fsdecode(output)
