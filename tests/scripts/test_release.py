"""Builds, signs, verifies and installs real releases. The dependencies come from `make wheels`."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import remit
from remit.core.errors import RemitError
from remit.lifecycle import releases
from scripts.release import packages

CHECKOUT = Path(__file__).parents[2]
WHEELS = CHECKOUT / ".cache/wheels"
WHEEL, SOURCE = f"remit-{remit.__version__}-py3-none-any.whl", f"remit-{remit.__version__}.tar.gz"
BUNDLE = f"remit-{remit.__version__}-{releases.this_platform()}"


def run(*argv, status=0, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stdout + done.stderr
    return done


def script(*words, status=0):
    offline = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS)}
    return run(sys.executable, "-m", "scripts.release", *words, status=status, cwd=CHECKOUT, env=offline)


def commit(repository):
    for words in (["init"], ["add", "--force", "."], ["commit", "--message", "A version"]):
        run(
            "git",
            "-c",
            "user.name=remit",
            "-c",
            "user.email=remit@example.com",
            *words,
            cwd=repository,
            env={"PATH": os.environ["PATH"]},
        )
    return repository


def clone(folder, version=remit.__version__):
    shutil.copytree(CHECKOUT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(CHECKOUT / "docs", folder / "docs")
    for name in ("pyproject.toml", "requirements-dev.txt", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    (file := folder / "src/remit/__init__.py").write_text(file.read_text().replace(remit.__version__, version))
    return commit(folder)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with `clone`, `release`, and the keys `ours` and `theirs`."""
    if not (WHEELS.is_dir() and shutil.which("ssh-keygen")):
        pytest.skip("needs ssh-keygen and `make wheels`")
    folder = tmp_path_factory.mktemp("made")
    for name in ("ours", "theirs"):
        run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", folder / name)
    (clone(folder / "clone") / "src/remit/uncommitted.py").touch()
    script("build", folder / "release", "--key", folder / "ours", "--repository", folder / "clone")
    return folder


def test_standard_tools_verify_it(made):
    (signers := made / "signers").write_text("remit " + (made / "ours.pub").read_text())
    sums = (made / "release/SHA256SUMS").read_text()
    run(
        "ssh-keygen",
        "-Y",
        "verify",
        "-f",
        signers,
        "-I",
        "remit",
        "-n",
        "remit-release",
        "-s",
        made / "release/SHA256SUMS.sig",
        input=sums,
    )
    checked = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=made / "release").stdout.splitlines()
    assert set(checked) == {
        f"{name}: OK" for name in (WHEEL, SOURCE, f"{BUNDLE}.zip", f"{BUNDLE}.cdx.json", f"{BUNDLE}.notices.txt")
    }
    assert "exactly the 5 files" in script("verify", made / "release", "--key", made / "ours.pub").stdout


def _append(path):
    path.write_bytes(path.read_bytes() + b"\n")


def _change_with_its_checksum(folder):
    before = releases.checksum(folder / WHEEL)
    _append(folder / WHEEL)
    (sums := folder / "SHA256SUMS").write_text(sums.read_text().replace(before, releases.checksum(folder / WHEEL)))


def _sign_again(folder, key, namespace):
    (folder / "SHA256SUMS.sig").unlink()
    run("ssh-keygen", "-Y", "sign", "-f", key, "-n", namespace, folder / "SHA256SUMS")


@pytest.mark.parametrize(
    ("tamper", "problem"),
    [
        (lambda folder, _: _append(folder / WHEEL), f"{WHEEL} has been changed"),
        (lambda folder, _: _append(folder / f"{BUNDLE}.zip"), "zip has been changed"),
        (lambda folder, _: (folder / SOURCE).unlink(), f"{SOURCE} is missing"),
        (lambda folder, _: (folder / "remit-9-py3-none-any.whl").touch(), "is no part of the signed release"),
        (lambda folder, _: (folder / "more").mkdir(), "more is not a regular file"),
        (lambda folder, _: (folder / "SHA256SUMS.sig").unlink(), "has no SHA256SUMS.sig"),
        (lambda folder, _: (folder / "SHA256SUMS.sig").write_text(""), "not signed by the key"),
        (lambda folder, _: _change_with_its_checksum(folder), "not signed by the key"),
        (lambda folder, made: _sign_again(folder, made / "theirs", "remit-release"), "not signed by the key"),
        (lambda folder, made: _sign_again(folder, made / "ours", "git"), "not signed by the key"),
    ],
)
def test_a_release_that_was_tampered_with_is_refused(made, tmp_path, tamper, problem):
    tamper(folder := shutil.copytree(made / "release", tmp_path / "release"), made)
    with pytest.raises(RemitError, match=problem):
        releases.verify(folder, made / "ours.pub")


def test_only_the_right_public_key_verifies_it_however_it_was_saved(made, tmp_path):
    assert "not signed by the key" in script("verify", made / "release", "--key", made / "theirs.pub", status=1).stderr
    with pytest.raises(RemitError, match="not an SSH public key"):
        releases.verify(made / "release", made / "ours")
    text = f"\ufeff# The old key, and the new\n\n{(made / 'theirs.pub').read_text()}{(made / 'ours.pub').read_text()}"
    (key := tmp_path / "keys.pub").write_text(text, newline="\r\n")
    assert WHEEL in releases.verify(made / "release", key)


def test_the_packages_hold_what_is_committed_and_nothing_of_this_machine(made):
    committed = set(run("git", "ls-files", cwd=made / "clone/src").stdout.split())
    with zipfile.ZipFile(made / "release" / WHEEL) as wheel, tarfile.open(made / "release" / SOURCE) as source:
        packed = {name.rpartition("/share/doc/remit/")[2] for name in wheel.namelist() if ".dist-info/" not in name}
        assert packed == committed | set(run("git", "ls-files", cwd=made / "clone/docs").stdout.split())
        assert {(each.uid, each.uname) for each in source} == {(0, "")}
        texts = [*map(wheel.read, wheel.namelist()), *(source.extractfile(each).read() for each in source)]
    assert {
        "remit/py.typed",
        "remit/fleet/control/migrations/env.py",
        "remit/console/templates/layout.html",
    } <= committed
    texts += [path.read_bytes() for path in (made / "release").iterdir()]
    assert not [path for path in (made, CHECKOUT) for text in texts if os.fsencode(f"{path}/") in text]


def test_the_sbom_and_notices_describe_each_wheel_of_the_bundle(made):
    sbom, notices = (
        json.loads((made / "release" / f"{BUNDLE}.cdx.json").read_text()),
        (made / "release" / f"{BUNDLE}.notices.txt").read_text(),
    )
    with zipfile.ZipFile(made / "release" / f"{BUNDLE}.zip") as bundle:
        digests = {hashlib.sha256(bundle.read(name)).hexdigest() for name in bundle.namelist() if name.endswith(".whl")}
    own, components = sbom["metadata"]["component"], {each["name"]: each for each in sbom["components"]}
    assert {each["hashes"][0]["content"] for each in (own, *components.values())} == digests
    assert (own["purl"], "textual" in components) == (f"pkg:generic/remit@{remit.__version__}", False)
    assert components["msgspec"]["licenses"] == [{"license": {"id": "BSD-3-Clause"}}]
    needs = {each["ref"]: each.get("dependsOn") for each in sbom["dependencies"]}
    assert needs[components["jinja2"]["bom-ref"]] == [components["markupsafe"]["bom-ref"]]
    assert all(f"\n{name} {each['version']}\nLicence: " in notices for name, each in components.items())
    assert "Mozilla Public" in notices.partition("\ncertifi ")[2].partition("\ncffi ")[0]


def test_a_build_is_refused_unless_it_would_be_whole(made, tmp_path):
    assert "is there already" in script("build", made / "release", status=2).stderr
    _append((repository := shutil.copytree(made / "clone", tmp_path / "clone")) / "README.md")
    with pytest.raises(RemitError, match="not committed"):
        packages.export(repository, tmp_path)
    (repository / ".gitignore").write_text("*.svg\n")
    with pytest.raises(RemitError, match=r"lacks remit/console/static/icon\.svg"):
        packages.build(packages.export(commit(repository), tmp_path), tmp_path / "built", tmp_path / "scratch")


def test_the_bundle_installs_with_no_index_and_upgrades_to_a_signed_release(made, user, tmp_path):
    shutil.unpack_archive(made / "release" / f"{BUNDLE}.zip", tmp_path)
    user.environment |= {
        "PATH": f"{(tools := tmp_path / 'tools')}:{os.defpath}",
        "UV_OFFLINE": "1",
        "UV_PYTHON": sys._base_executable,
    }
    tools.mkdir()
    (tools / "uv").symlink_to(Path(sys.executable).with_name("uv"))
    [command] = (line for line in (tmp_path / BUNDLE / "INSTALL.txt").read_text().splitlines() if "uv tool" in line)
    run("sh", "-c", command, cwd=tmp_path / BUNDLE, env=user.environment)
    user.program = user.home / ".local/bin/remit"
    user.remit("protect", "claude-code", "--yes")
    assert user.ask("remit pause 1h")[0] == "deny"
    assert "needs the extra `shell`" in user.remit("shell", status=1).stderr

    script(
        "build", later := tmp_path / "later", "--extras", "shell", "--repository", clone(tmp_path / "clone", "9.0.0")
    )
    assert "textual" in next(later.glob("*.notices.txt")).read_text()
    script("sign", later, "--key", made / "ours")
    assert "Pass --key" in user.remit("upgrade", later, "--yes", status=2).stderr
    assert "not signed by" in user.remit("upgrade", later, "--key", made / "theirs.pub", "--yes", status=1).stderr
    assert user.json("upgrade", later, "--key", made / "ours.pub", "--yes")["to"] == "9.0.0"
    assert (user.remit("--version").stdout.strip(), user.ask("ls")[0]) == ("9.0.0", "silent")
