"""macOS's sandbox, through sandbox-exec. It cannot move a path, so it allows the real ones and links to them."""

import os
from pathlib import Path

from remit.effects.scene import is_within
from remit.sandbox.plan import Limits
from remit.sandbox.tier import Job, Process, Tier, program

_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem pseudo-tty file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow file-read-data (literal "/"))
(allow file-read* (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty")
  (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.trustd.agent"))
"""


class Seatbelt(Tier):
    name = "seatbelt"
    platform = "darwin"
    inside = ""
    shares_loopback = True

    def launch(self, job: Job) -> Process:
        sandbox_exec = program("sandbox-exec", "It is part of macOS. On Linux, use the bubblewrap tier.")
        home = job.environment["HOME"]
        private = {path: str(job.folder / name) for path, name in (("/tmp", "tmp"), (home, "home"))}
        rules = [
            ("allow file-read* file-write* network-bind network-outbound", "subpath", path) for path in private.values()
        ]
        for path in private.values():
            os.mkdir(path)
        for mount in job.mounts:
            if mount.access == "temporary" or mount.path == home:
                continue
            if is_within(mount.path, home) and mount.access != "hidden":
                rules += _link(Path(private[home] + mount.path[len(home) :]), mount.origin)
            rules += _rules(mount.access, os.path.realpath(mount.origin))
        # A path is a parameter, so that nothing in it is read as part of the profile.
        profile = _BASE + "".join(
            f'({rule} ({kind} (param "P{place}")))\n' for place, (rule, kind, _) in enumerate(rules)
        )
        profile += "".join(f'(allow network-outbound (remote ip "localhost:{port}"))\n' for port in job.reachable_ports)
        profile += "".join(
            f'(allow network-bind network-inbound (local ip "localhost:{port}"))\n' for port in job.published_ports
        )
        profile += '(allow file-read* file-write* file-ioctl (regex #"^/dev/ttys[0-9]+$"))\n' * job.has_terminal
        argv = [
            sandbox_exec,
            "-p",
            profile,
            *(
                f"-DP{place}={os.path.realpath(path) if kind == 'subpath' else path}"
                for place, (_, kind, path) in enumerate(rules)
            ),
        ]
        environment = job.environment | {"HOME": private[home], "TMPDIR": private["/tmp"]}
        return job.spawn([*argv, "--", *job.argv], environment, cwd=job.cwd)

    def unenforced(self, limits: Limits) -> list[str]:
        """There is no namespace of processes, so one that leaves its group and its parent is not seen."""
        return ["time, for a process that detaches itself"] * bool(limits.seconds)

    def undoing(self, job: Job) -> list[str]:
        return job.killing


def _rules(access: str, path: str) -> list[tuple[str, str, str]]:
    """Of two rules that fit, the later counts."""
    if access == "write":
        return [("allow file-read* file-write*", "subpath", path), ("deny file-write-unlink", "literal", path)]
    if access == "read":
        return [("allow file-read* network-outbound", "subpath", path), ("deny file-write*", "subpath", path)]
    return [("deny file-read* file-write* network-outbound", "subpath", path)]


def _link(link: Path, target: str) -> list[tuple[str, str, str]]:
    if link.exists() and link.samefile(target):
        return []
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)
    return [("deny file-write*", "literal", str(link.parent.resolve() / link.name))]
