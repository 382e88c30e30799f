"""Runs a module of the tests with /home/user as its home and remit in /opt/remit, so that it sees no path of ours."""

import os
import subprocess
import sys
from pathlib import Path

from remit.core.home import Home
from tests.support.user import User

CHECKOUT = Path(__file__).parents[2]
HOME = Path("/home/user")
STATE = ".local/state/remit"


def throwaway(name):
    """Anyone can work these keys out, so they guard nothing."""
    return f"THROWAWAY {name} key, for fixtures only".encode()[:32]


class NeutralUser(User):
    def __init__(self):
        self.home, self.project, self.state = HOME, HOME / "project", Home(HOME / STATE)
        self.settings, self.program = HOME / ".claude/settings.json", Path("/opt/bin/remit")
        self.environment = {"HOME": str(HOME), "PATH": os.defpath}


def run(home, module, stdin=""):
    """`home` is the folder that stands for /home/user. Return what the module printed."""
    (own := home.with_name("opt")).mkdir(exist_ok=True)
    (own / "passwd").write_text("user:x:1000:1000::/home/user:/bin/sh\n")
    (own / "remit").write_text('#!/bin/sh\nexec /opt/remit/bin/python -m remit "$@"\n')
    (own / "remit").chmod(0o755)
    argv = ["bwrap", "--unshare-all", "--die-with-parent", "--uid", "1000", "--gid", "1000", "--hostname", "laptop"]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", home, HOME]
    for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ssl", sys.base_prefix, CHECKOUT):
        argv += ["--ro-bind-try", path, path]
    argv += ["--ro-bind", sys.prefix, "/opt/remit", "--ro-bind", own, "/opt/bin"]
    argv += ["--ro-bind", own / "passwd", "/etc/passwd", "--chdir", CHECKOUT, "/opt/remit/bin/python", "-m", module]
    variables = {"HOME": str(HOME), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True, env=variables, timeout=900)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-6000:]
    return done.stdout
