"""Runs one harness under atheris, or each in turn. An input that fails is saved, and `--replay` runs it again."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

from fuzz import HARNESSES

FINDINGS = Path(".cache/fuzz/findings")
# Instrumented code is many times slower, so an input gets longer than it would in the service.
CAPS = ["-timeout=25", "-rss_limit_mb=1024", "-malloc_limit_mb=512", "-max_len=8192"]


def fuzz(name, seconds, folder):
    import atheris

    with atheris.instrument_imports(include=["remit"]):
        harness = import_module(f"fuzz.{name}")
    corpus, words, seeds = folder / "corpus", folder / "words", list(harness.seeds(scratch(folder, "seeds")))
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    # Coverage cannot see inside a regular expression, so the seeds' own tokens are offered as well.
    tokens = Counter(token for seed in seeds for token in set(re.findall(rb"-{0,2}\w{2,24}|[^\w\s]{1,3}", seed)))
    words.write_text(
        "".join('"\\x{}"\n'.format(token.hex(" ").replace(" ", "\\x")) for token, _ in tokens.most_common(3000))
    )
    FINDINGS.mkdir(parents=True, exist_ok=True)
    options = [f"-max_total_time={seconds}", f"-dict={words}", f"-artifact_prefix={FINDINGS}/{name}-", "-verbosity=0"]
    with harness.checking(scratch(folder, "work")) as check:
        atheris.Setup([name, *CAPS, *options, "-print_final_stats=1", str(corpus)], atheris.instrument_func(check))
        atheris.Fuzz()


def scratch(folder, name):
    (folder / name).mkdir()
    return folder.resolve() / name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="HARNESS", help=", ".join(HARNESSES))
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--replay", type=Path, metavar="FILE")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.inside:
        return fuzz(given.names[0], given.seconds, given.inside)
    failed = []
    for name in [given.replay.name.partition("-")[0]] if given.replay else given.names or HARNESSES:
        # libFuzzer ends the process that it runs in, so each harness gets its own, and this one clears up.
        with tempfile.TemporaryDirectory(prefix="remit-fuzz-") as folder:
            os.environ |= {"HOME": folder, "REMIT_HOME": f"{folder}/state"}
            if given.replay:
                with import_module(f"fuzz.{name}").checking(Path(folder).resolve()) as check:
                    return check(given.replay.read_bytes())
            print(f"Fuzzing {name} for {given.seconds} seconds", flush=True)
            command = [sys.executable, "-m", "fuzz", name, f"--seconds={given.seconds}", f"--inside={folder}"]
            failed += [name] if subprocess.run(command, check=False).returncode else []
    return f"Failed: {', '.join(failed)}. The inputs are in {FINDINGS}." if failed else None


sys.exit(main())
