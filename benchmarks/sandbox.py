"""Measures containment beside bare bubblewrap and beside srt, in one run: `make bench-sandbox`."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import medians, report

from remit.cli.records import first_use
from remit.core.home import Home
from remit.gate.gate import Gate, own_paths
from remit.sandbox import contained
from remit.sandbox.gated import Gated
from remit.sandbox.granted import Extras, Site, granted_plan
from remit.sandbox.tiers import tier_named

BARE = "bwrap --unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp true".split()  # noqa: SIM905


def furnish(folder):
    """A project of 300 files in 30 folders."""
    project = folder / "project"
    subprocess.run(["git", "init", "-q", project], check=True)
    for number in range(300):
        (path := project / f"part{number % 30}/file{number}.py").parent.mkdir(exist_ok=True)
        path.touch()
    (project / ".env").touch()
    rules = {"network": {"allowedDomains": ["pypi.org"], "deniedDomains": []}}
    rules["filesystem"] = {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []}
    (folder / ".srt-settings.json").write_text(json.dumps(rules))
    return project


def in_process(folder, project):
    home, tier = Home(folder / "state"), tier_named()
    first_use(home)
    site = Site(str(project), str(project), str(folder), own_paths(home), os.environ)
    with contextlib.closing(Gate(home)) as gate:
        gated = Gated(gate, "sandbox", site)

        def call():
            with gated.call("sandbox.run", ["true"], tier) as launch:
                launch.outcome = contained.run(home, tier, granted_plan(gated.terms, site, Extras()), ["true"])
            assert launch.outcome.status == 0

        plan = granted_plan(gated.terms, site, Extras())
        for name, ours in (
            ("A contained call", lambda: contained.run(home, tier, plan, ["true"])),
            ("With its plan, decision and receipts", call),
        ):
            took, bare = medians(ours, lambda: subprocess.run(BARE, check=True, capture_output=True), 20, 10)
            yield report(
                name, f"{took:.1f} ms, bare bwrap {bare:.1f} ms, {took / bare:.1f} times (target 3)", took <= 3 * bare
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="the srt program")
    peer = parser.parse_args().peer.absolute()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        project = furnish(folder)
        os.environ.update(HOME=str(folder), REMIT_HOME=str(folder / "state"), XDG_CACHE_HOME=str(folder / "cache"))
        results = list(in_process(folder, project))

        def launch(*argv):
            return lambda: subprocess.run(argv, cwd=project, check=True, capture_output=True, stdin=subprocess.DEVNULL)

        ours, theirs = medians(
            launch(Path(sys.executable).with_name("remit"), "sandbox", "run", "--", "true"), launch(peer, "true"), 10, 2
        )
        results.append(
            report(
                "From the command line",
                f"{ours:.0f} ms, srt {theirs:.0f} ms, {ours / theirs:.2f} times (target 1)",
                ours <= theirs,
            )
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
