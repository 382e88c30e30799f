"""Stands in for `systemctl --user` and `launchctl`. It takes only their documented forms, and really runs the job."""

import configparser
import contextlib
import os
import plistlib
import shlex
import signal
import subprocess
import sys
from pathlib import Path

HOME = Path(os.environ["HOME"])
RUNNING, LOADED, ENABLED = (HOME / f"manager-{name}" for name in ("running", "loaded", "enabled"))


def start(argv, variables):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    RUNNING.write_text(
        str(subprocess.Popen(argv, env={"HOME": str(HOME)} | variables, start_new_session=True, **quiet).pid)
    )


def stop():
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        os.kill(int(RUNNING.read_text()), signal.SIGTERM)
    RUNNING.unlink(missing_ok=True)


def systemctl(*words):
    units = HOME / ".config/systemd/user"
    match words:
        case ["--user", "daemon-reload"]:
            LOADED.write_text(" ".join(os.listdir(units)))
        case ["--user", *_, name] if name not in LOADED.read_text().split():
            sys.exit(f"Unit {name} not found.")
        case ["--user", "enable", _]:
            ENABLED.touch()
        case ["--user", "disable", "--now", _]:
            ENABLED.unlink(missing_ok=True)
            stop()
        case ["--user", "stop", _]:
            stop()
        case ["--user", "start" | "restart", name]:
            unit = configparser.ConfigParser()
            unit.read(units / name)
            stop()
            start(
                shlex.split(unit["Service"]["ExecStart"]),
                dict(each.split("=", 1) for each in shlex.split(unit["Service"]["Environment"])),
            )
        case _:
            sys.exit("Unknown command.")


def launchctl(*words):
    domain = f"gui/{os.getuid()}"
    match words:
        case ["bootstrap", target, path] if target == domain and not LOADED.exists():
            job = plistlib.loads(Path(path).read_bytes())
            assert job["RunAtLoad"]
            assert Path(path) == HOME / f"Library/LaunchAgents/{job['Label']}.plist"
            LOADED.write_text(f"{domain}/{job['Label']}")
            start(job["ProgramArguments"], job["EnvironmentVariables"])
        case ["print" | "bootout" as verb, target] if LOADED.exists() and LOADED.read_text() == target:
            if verb == "bootout":
                LOADED.unlink()
                stop()
        case _:
            sys.exit("Could not find service, or it is loaded already.")


{"systemctl": systemctl, "launchctl": launchctl}[sys.argv[1]](*sys.argv[2:])
