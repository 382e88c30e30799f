"""Upgrades a real installation from real wheels. Its dependencies are links to this environment's."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import venv
from pathlib import Path

import pytest

import remit
from remit.core.extras import name_in
from remit.deploy import own_code
from tests.support.console import Console

CHECKOUT = Path(__file__).parents[2]
FAULTS = {
    "9.0.1": (
        "service/server.py",
        "def serve(home: Home) -> None:\n",
        "def serve(home: Home) -> None:\n    raise RemitError('No')\n",
    ),
    "9.0.2": ("authority/judge.py", "effect.risk is Risk.TAMPER", "False"),
}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("wheels"), {}
    for version in (remit.__version__, "9.0.0", *FAULTS):
        shutil.copytree(
            CHECKOUT / "src", (source := folder / version) / "src", ignore=shutil.ignore_patterns("__pycache__")
        )
        shutil.copytree(CHECKOUT / "docs", source / "docs")
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(CHECKOUT / name, source)
        for name, old, new in filter(None, [("__init__.py", remit.__version__, version), FAULTS.get(version)]):
            text = (file := source / "src/remit" / name).read_text()
            assert old in text
            file.write_text(text.replace(old, new))
        if version != remit.__version__:
            (source / "docs/later.md").write_text("# Later\n")
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True, capture_output=True
        )
        [found[version]] = source.glob("dist/*.whl")
    return found


@pytest.fixture(scope="module")
def libraries():
    """pip, the base install and one extra. With every extra, pip takes ten seconds to resolve each upgrade."""
    names = map(name_in, own_code.pins(["pip", *own_code.requirements(["aws"])]))
    return {file.parts[0] for name in names for file in importlib.metadata.files(name)} - {"..", "__pycache__"}


@pytest.fixture
def installed(user, wheels, libraries, tmp_path):
    venv.create(prefix := tmp_path / "environment", symlinks=True)
    ours = Path(sysconfig.get_path("purelib"))
    for name in libraries:
        (prefix / ours.relative_to(sys.prefix) / name).symlink_to(ours / name)
    # To pip, this 0 means no compiling.
    user.environment |= {"PIP_NO_INDEX": "1", "PIP_NO_COMPILE": "0", "UV_OFFLINE": "1"}
    subprocess.run(
        [prefix / "bin/python", "-m", "pip", "install", "--no-deps", wheels[remit.__version__]],
        env=user.environment,
        check=True,
        capture_output=True,
    )
    user.program = prefix / "bin/remit"
    user.remit("protect", "claude-code", "--yes")
    return user


def running_version(user):
    assert user.ask("ls")[0] == "silent"
    return [line for line in user.json("logs") if "started" in line][-1].split()[4]


def test_an_upgrade_replaces_the_running_service_and_rolls_back(installed, wheels):
    user, settings, stop, answers = installed, installed.settings.read_text(), threading.Event(), []
    assert "no earlier version" in user.remit("upgrade", "--rollback", status=1).stderr

    def work():
        while not stop.wait(0.05):
            answers.append(user.ask("ls")[0])

    (worker := threading.Thread(target=work)).start()
    with Console(user) as console:
        try:
            assert "Overview" in console.sign_in().read("/")
            done = user.json("upgrade", wheels["9.0.0"], "--yes")
        finally:
            stop.set()
            worker.join()
        assert console.process.wait(20) == 1
    assert set(answers) == {"silent"}
    assert (done["from"], done["to"], os.path.exists(done["backup"])) == (remit.__version__, "9.0.0", True)
    assert user.remit("--version").stdout.strip() == running_version(user) == "9.0.0"
    assert user.json("docs", "later")["text"] == "# Later\n"

    receipts = user.json("audit", "verify")["receipts"]
    user.remit("upgrade", "--rollback", "--yes")
    assert user.remit("--version").stdout.strip() == running_version(user) == remit.__version__
    assert user.json("audit", "verify")["receipts"] > receipts
    assert user.settings.read_text() == settings
    assert "later" not in [each["page"] for each in user.json("docs")]


def test_a_version_that_does_not_work_is_not_kept(installed, wheels, tmp_path):
    user, pid = installed, installed.json("status")["service_pid"]
    (junk := tmp_path / "remit-9-py3-none-any.whl").write_text("junk")
    assert "failed" in user.remit("upgrade", junk, "--yes", status=1).stderr
    assert "Nothing was changed" in user.remit("upgrade", wheels["9.0.1"], "--yes", status=1).stderr
    assert user.json("status")["service_pid"] == pid
    assert "was put back" in user.remit("upgrade", wheels["9.0.2"], "--yes", status=1).stderr
    assert running_version(user) == remit.__version__
    assert user.ask("remit pause 1h")[0] == "deny"
    assert not list(user.program.parents[1].glob(".remit-*"))


def test_a_name_from_a_registry_and_a_checkout_are_refused(user):
    assert "does not exist" in user.remit("upgrade", "remit", "--yes", status=2).stderr
    assert "runs from a checkout" in user.remit("upgrade", CHECKOUT, "--yes", status=1).stderr
