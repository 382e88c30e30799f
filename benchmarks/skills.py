"""Measures the scanner and discovery on real Skills. Give it folders of them, such as clones of their repositories."""

import argparse
import collections
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REMIT = Path(sys.executable).with_name("remit")


def timed(argv, home):
    began = time.perf_counter()
    done = subprocess.run(argv, env={"HOME": home, "PATH": os.defpath}, cwd=home, capture_output=True, text=True)
    return time.perf_counter() - began, done.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--peer", type=os.path.abspath, help="Cisco's skill-scanner")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        skills = []
        for folder in options.folders:
            scans = list(map(json.loads, timed([REMIT, "skills", "scan", folder, "--json"], home)[1].splitlines()))
            print(folder.name, dict(collections.Counter(each["verdict"] for each in scans)))
            skills += [each["path"] for each in scans]

        sample = skills[:: max(1, len(skills) // 20)]
        alone = [timed([REMIT, "skills", "scan", each, "--json"], home)[0] for each in sample]
        print(f"One Skill: median {statistics.median(alone):.2f} s, slowest of {len(alone)} {max(alone):.2f} s")
        if options.peer:
            ratios = [
                timed([options.peer, "scan", each], home)[0] / ours
                for each, ours in zip(sample[:3], alone, strict=False)
            ]
            print(f"The peer takes {statistics.median(ratios):.0f} times as long")
        many = list(itertools.islice(itertools.cycle(skills), 150))
        print(f"150 Skills: {timed([REMIT, 'skills', 'scan', *many, '--json'], home)[0]:.1f} s")

        for number, each in zip(range(1000), itertools.cycle(skills)):
            shutil.copytree(each, f"{home}/.claude/skills/s{number}", symlinks=True)
        for run in ("first", "second"):
            seconds, output = timed([REMIT, "discover", "--json"], home)
            count = sum(each["kind"] == "skill" for each in json.loads(output))
            print(f"Discovering {count:,} Skills, the {run} time: {seconds:.1f} s")


if __name__ == "__main__":
    main()
