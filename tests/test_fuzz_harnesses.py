"""Each fuzz harness passes on its own seeds, with no fuzzer."""

from importlib import import_module
from pathlib import Path

import pytest

import fuzz


@pytest.mark.parametrize("name", fuzz.HARNESSES)
def test_the_seeds_pass(tmp_path, name):
    harness = import_module(f"fuzz.{name}")
    for each in ("seeds", "work"):
        (tmp_path / each).mkdir()
    seeds = list(harness.seeds(tmp_path / "seeds"))
    assert len(seeds) > 4
    with harness.checking(tmp_path.resolve() / "work") as check:
        for seed in seeds:
            check(seed)


def test_every_harness_is_listed():
    written = {path.stem for path in Path(fuzz.__file__).parent.glob("*.py") if "def checking(" in path.read_text()}
    assert written == set(fuzz.HARNESSES)
