"""A stand-in for macOS's sandbox-exec. It checks the profile's syntax, and enforces its rules on paths with bubblewrap."""

import os
import re
import sys

OPERATIONS = """default process-exec process-fork process-info* signal sysctl-read ipc-posix-sem pseudo-tty mach-lookup file-read*
file-read-data file-read-metadata file-write* file-write-unlink file-ioctl network-bind network-inbound network-outbound""".split()  # noqa: SIM905
FILTERS = {"literal", "subpath", "regex", "target", "global-name", "remote", "local"}


def parse(tokens):
    items = []
    for token in tokens:
        if token == ")":
            return items
        items.append(parse(tokens) if token == "(" else token)
    return items


end = sys.argv.index("--")
flag, profile, *definitions = sys.argv[1:end]
parameters = dict(each.removeprefix("-D").split("=", 1) for each in definitions)
assert flag == "-p"
assert profile.count("(") == profile.count(")")
version, default, *rules = parse(iter(re.findall(r'[()]|#?"[^"]*"|[^\s()]+', profile)))
assert (version, default) == (["version", "1"], ["deny", "default"])

access = {}
for verdict, *words in rules:
    operations, filters = (
        [each for each in words if isinstance(each, str)],
        [each for each in words if isinstance(each, list)],
    )
    assert verdict in ("allow", "deny")
    assert set(operations) <= set(OPERATIONS), operations
    assert {each[0] for each in filters} <= FILTERS
    assert filters or not any(each.startswith(("file-read*", "file-write", "network")) for each in operations)
    for path in (
        parameters[each[1][1].strip('"')] for each in filters if each[0] == "subpath" and isinstance(each[1], list)
    ):
        access.setdefault(path, {}).update(dict.fromkeys(operations, verdict == "allow"))

argv = [
    "bwrap",
    "--unshare-user",
    "--dev",
    "/dev",
    "--symlink",
    "usr/bin",
    "/bin",
    "--symlink",
    "usr/lib",
    "/lib",
    "--symlink",
    "usr/lib64",
    "/lib64",
]
for path, allowed in access.items():
    if not allowed.get("file-read*"):
        argv += ["--tmpfs", path] if os.path.isdir(path) else ["--ro-bind", "/dev/null", path]
    else:
        argv += ["--bind" if allowed.get("file-write*") else "--ro-bind", path, path]
os.execvp("bwrap", [*argv, "--", *sys.argv[end + 1 :]])
