"""A plan, and the running of it. What is shown is what runs, but for each `<name>` that an earlier step finds."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.redaction import recordable
from remit.deploy.bundle import Bundle

# The bundle's folder, from where the steps run.
CONTEXT = "bundle"

_FOUND = re.compile(r"<([\w-]+)>")
_PAUSE_SECONDS = 2
_INSTALL = {"docker": "Docker", "gcloud": "the Google Cloud CLI", "aws": "the AWS CLI"}


class Step(Struct, frozen=True, omit_defaults=True):
    """It is skipped if the command `unless` succeeds, or if what `only_if` names is empty.

    `finds` names its output, and `stdin` the output that it reads.
    """

    about: str
    argv: list[str]
    unless: list[str] = []
    only_if: str = ""
    finds: str = ""
    stdin: str = ""
    tries: int = 1
    has_secrets: bool = False
    remedy: str = ""

    @property
    def line(self) -> str:
        return " ".join(word if _FOUND.fullmatch(word) else shlex.quote(word) for word in self.argv)


class Plan(Struct, frozen=True):
    """`secrets` says where each comes from. `files` are written beside the bundle."""

    steps: list[Step]
    secrets: dict[str, str]
    state: str
    address: str
    notes: list[str]
    afterwards: list[str]
    files: dict[str, str] = {}


def carry_out(plan: Plan, bundle: Bundle, secrets: Mapping[str, str], tell: Callable[[Step], None]) -> str:
    """Return the agent's address. The programs' own output goes to standard error."""
    for program in sorted({step.argv[0] for step in plan.steps}):
        if not shutil.which(program):
            raise RemitError(f"{program} is not installed", f"Install {_INSTALL[program]}, and try again.")
    found = dict[str, str]()
    with tempfile.TemporaryDirectory(prefix="remit-deploy-") as folder:
        bundle.write(Path(folder, CONTEXT))
        for name, text in plan.files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        for step in (step for step in plan.steps if not step.only_if or found[step.only_if]):
            if step.unless and not _run(step.unless, folder, {}, "", is_quiet=True).returncode:
                continue
            tell(step)
            found[step.finds] = _take(step, found, folder, secrets if step.has_secrets else {})
    return _filled(plan.address, found)


def _take(step: Step, found: Mapping[str, str], folder: str, secrets: Mapping[str, str]) -> str:
    argv = [_filled(word, found) for word in step.argv]
    for left in reversed(range(step.tries)):
        stdin = found[step.stdin] if step.stdin else ""
        done = _run(argv, folder, secrets, stdin, is_quiet=bool(step.finds or step.tries > 1))
        if not done.returncode:
            return (done.stdout or "").strip()
        time.sleep(_PAUSE_SECONDS if left else 0)
    lines = [line.strip() for line in (done.stderr or "").splitlines() if line.strip()]
    said = next((line for line in lines if "error" in line.lower()), lines[-1] if lines else "")
    cause = recordable(said, 500).rstrip(".") or f"{argv[0]} exited with status {done.returncode}"
    raise RemitError(f"Could not {step.about[0].lower()}{step.about[1:]} ({cause})", step.remedy)


def _filled(text: str, found: Mapping[str, str]) -> str:
    return _FOUND.sub(lambda each: found.get(each[1], each[0]), text)


def _run(
    argv: list[str], folder: str, secrets: Mapping[str, str], stdin: str, *, is_quiet: bool
) -> subprocess.CompletedProcess[str]:
    sink = subprocess.PIPE if is_quiet else sys.__stderr__
    variables = {**os.environ, "AWS_PAGER": "", **secrets}
    try:
        return subprocess.run(
            argv,
            cwd=folder,
            env=variables,
            input=stdin,
            stdout=sink,
            stderr=sink,
            errors="replace",
            timeout=limits.DEPLOY_STEP_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        problem = f"`{' '.join(argv[:3])}` took more than {limits.DEPLOY_STEP_SECONDS // 60} minutes"
        raise RemitError(problem, "It may still be going on at the other end.") from None
