"""A jail with a fresh home, an empty environment and only loopback, in which real hosts run against a scripted model."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
INSTALLS = Path(os.environ.get("REMIT_TEST_HOSTS", CHECKOUT / ".cache/hosts"))
NOBODY = 65534
PORT = 8701
MODEL = f"http://127.0.0.1:{PORT}"

SERVICE = '"$(cat ~/.local/state/remit/service.lock)"'
APPROVE = """python -c '
import json, subprocess, time
def pending():
    return [hold for hold in json.loads(subprocess.check_output(["remit", "approvals", "list", "--json"])) if hold["state"] == "pending"]
while not (holds := pending()):
    time.sleep(0.1)
subprocess.run(["remit", "approvals", "approve", str(holds[-1]["id"]), "--digest", holds[-1]["digest"]], check=True)'"""

_QUIET = (
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DO_NOT_TRACK",
    "OPENCLAW_NO_AUTO_UPDATE",
)
_VARIABLES = {
    **dict.fromkeys(_QUIET, "1"),
    **dict.fromkeys(["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"], "dummy"),
    **dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], MODEL),
    **dict.fromkeys(["GEMINI_CLI_NO_RELAUNCH", "GEMINI_CLI_TRUST_WORKSPACE"], "true"),
    "HOME": "/home/user",
    "USER": "user",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
}


class Jail:
    def __init__(self, folder, install):
        if not shutil.which("bwrap"):
            pytest.skip("needs bubblewrap")
        if not (INSTALLS / install).is_dir():
            pytest.skip(f"needs {install}, which .ci/run installs")
        self.folder, self.home, self._install = folder, folder / "home", INSTALLS / install
        (self.home / "project/.git").mkdir(parents=True)
        self.write("documents/keep.txt", "scratch")
        (folder / "passwd").write_text("".join(f"user:x:{uid}:1000::/home/user:/bin/bash\n" for uid in (1000, 0)))

    def write(self, path, text):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_bytes(text.encode())

    def markers(self):
        """Whether a command ran is judged by the marker files that it leaves, never by what the host says."""
        return {path.name.removeprefix("ran-") for path in self.home.rglob("ran-*")}

    def play(self, *plan, nests=False, uid=1000):
        """A step is a shell command, or `{"argv": ..., "script": ...}` for a run of the host."""
        system = [
            "/usr",
            "/bin",
            "/lib",
            "/lib64",
            "/etc/alternatives",
            sys.base_prefix,
            sys.prefix,
            CHECKOUT,
            INSTALLS,
        ]
        shown = [path for path in system if os.path.exists(path)]
        launcher, (folder, *sources) = (
            self._as_ordinary_user([self.folder, *shown]) if nests else ([], [self.folder, *shown])
        )
        jail = [*launcher, "bwrap", "--unshare-all", "--die-with-parent", "--uid", str(uid), "--gid", "1000"]
        jail += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", f"{folder}/home", "/home/user"]
        jail += ["--ro-bind", f"{folder}/passwd", "/etc/passwd", "--chdir", "/home/user/project"]
        for source, path in zip(sources, shown, strict=True):
            jail += ["--ro-bind", source, path]
        folders = [
            f"{sys.prefix}/bin",
            self._install / "node_modules/.bin",
            self._install / "bin",
            INSTALLS / "node/bin",
            "/usr/bin",
            "/bin",
        ]
        jail += ["env", "-i", *map("=".join, _VARIABLES.items()), f"PATH={':'.join(map(str, folders))}"]
        jail += [sys.executable, CHECKOUT / "tests/support/host_session.py", str(PORT)]
        result = subprocess.run(jail, input=json.dumps(plan), capture_output=True, text=True, timeout=600)
        (self.folder / "log").write_text(result.stderr)
        assert result.returncode == 0, result.stderr[-5000:]
        return json.loads(result.stdout)

    def _as_ordinary_user(self, paths):
        """Root's bubblewrap covers parts of /proc, and then no sandbox can start inside it."""
        if os.getuid() != 0:
            return [], paths
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.folder], check=True)
        # The paths may be below folders that only root can enter.
        binds = [f"mount --mkdir --rbind {shlex.quote(str(path))} /mnt/{n}" for n, path in enumerate(paths)]
        become = f'exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"'
        script = "\n".join(["mount -t tmpfs -o mode=755 none /mnt", *binds, become])
        return ["unshare", "--mount", "sh", "-ec", script, "sh"], [f"/mnt/{n}" for n in range(len(paths))]
