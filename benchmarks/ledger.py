"""Measures how fast a ledger and its export verify, from launch, and that more receipts take no more memory."""

import contextlib
import hashlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import report
from speed import Install

from remit.gate import upkeep
from remit.service import client

REMIT = Path(sys.executable).with_name("remit")
FEW, MANY = 50_000, 500_000
# A child's peak includes the size of what started it, so a small process does that.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def grow(install, count):
    """Add copies of real decisions' receipts, ten to a commit."""
    with upkeep.open_ledger(install.home) as ledger:
        real = [each for each in ledger.newest_first(before=200) if each.kind == "decision"][:10]
        while (left := count - ledger.head().receipts) > 0:
            ledger.append(real[:left])


def verify(install, *arguments):
    """Return the seconds and the peak megabytes of one run."""
    argv = [sys.executable, "-S", "-c", PEAK, REMIT, "audit", "verify", *arguments]
    began = time.perf_counter()
    done = subprocess.run(argv, env=install.environment, check=True, capture_output=True)
    return time.perf_counter() - began, int(done.stdout.split()[-1]) / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        install, export, runs, results = Install(Path(name)), Path(name, "export.jsonl"), {}, []
        stack.callback(client.stop, install.home)
        for _ in range(10):
            install.over_socket()
        for count in (FEW, MANY):
            grow(install, count)
            with export.open("wb") as file:
                subprocess.run([REMIT, "audit", "export"], env=install.environment, stdout=file, check=True)
            runs[count] = {"The ledger": verify(install), "An export": verify(install, export)}
        began = time.perf_counter()
        with export.open("rb") as file:
            for line in file:
                hashlib.sha256(line).digest()
        floor, size = MANY / (time.perf_counter() - began), os.path.getsize(export) // MANY
        for what, (seconds, peak) in runs[MANY].items():
            rate, earlier = MANY / seconds, runs[FEW][what][1]
            figures = f"{rate:,.0f} receipts of {size} bytes a second (target 50,000), hashing alone {floor:,.0f}"
            results.append(report(what, figures, rate >= 50_000))
            figures = f"{peak:.0f} MB for {MANY:,}, {earlier:.0f} MB for {FEW:,}"
            results.append(report(f"{what}, memory", figures, peak < 1.1 * earlier))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
