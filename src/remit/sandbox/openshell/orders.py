"""What the tier tells its runner to do, and what it hears back."""

import re
import shlex
from collections.abc import Sequence

from msgspec import Struct

from remit.effects.scene import is_within
from remit.sandbox.copied_files import Listed
from remit.sandbox.openshell.compiling import Compiled
from remit.sandbox.openshell.journal import Note
from remit.sandbox.plan import Mount
from remit.sandbox.tier import Job, SandboxError

# In the job's folder.
CHANGES, RESULT = "changes", "result"


class Order(Struct):
    note: Note
    is_shared: bool
    image: str
    compiled: Compiled
    folder: str
    script: str
    mounts: list[Mount]
    listed: list[Listed]
    has_terminal: bool
    # 0 is no limit.
    seconds: int


class Result(Struct):
    """With `was_sent` and no `status`, nobody knows what the command did."""

    was_sent: bool = False
    status: int | None = None
    failure: tuple[str, str] | None = None
    moved: str = ""
    dropped: list[str] = []


def script_for(job: Job, mounts: Sequence[Mount]) -> str:
    """The copies are below the folder $1, so a word that is the path of one gets that in front."""
    moved = [mount.path for mount in mounts if (mount.path, mount.access) != ("/tmp", "temporary")]

    def word(text: str) -> str:
        return '"$1"' * (text.startswith("/") and any(is_within(text, path) for path in moved)) + shlex.quote(text)

    # The image knows where its programs are.
    variables = {name: value for name, value in job.environment.items() if name != "PATH"}
    for name in (name for name in variables if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
        raise SandboxError(f"OpenShell cannot pass the variable {name!r}", "Use letters, digits and underscores.")
    if any("\0" in text for text in (*job.argv, *variables.values())):
        raise SandboxError("An argument or a variable holds a null character")
    folder = f'"$1"{shlex.quote(job.cwd)}'
    lines = ['rm -f "$0"', f"mkdir -p {folder} && cd {folder} || exit 125"]
    lines += [f"export {name}={word(value)}" for name, value in variables.items()]
    absent = shlex.quote(f"remit: {job.argv[0]} was not found, inside the sandbox")
    lines.append(f"command -v -- {word(job.argv[0])} >/dev/null || {{ echo {absent} >&2; exit 127; }}")
    return "\n".join([*lines, f"exec {' '.join(map(word, job.argv))}\n"])
