"""The tiers that cannot run here, against stand-ins."""

import shutil
import sys

import pytest

from tests.sandbox.test_behaviour import FETCH
from tests.support.jail import CHECKOUT


def install(person, name, text):
    person.write(f"../bin/{name}", f"#!/bin/sh\n{text}\n").chmod(0o755)
    person.environment["PATH"] += f":{person.home}/bin"
    return person.home / "bin" / name


def test_seatbelt(person, serve):
    install(person, "sandbox-exec", f'exec {sys.executable} {CHECKOUT}/tests/support/sandbox_exec.py "$@"')
    person.tier, server = "seatbelt", serve(person.project)
    person.write('we"ird) (allow default/.env', "planted")
    script = f"echo a > made; echo b > ~/b; cat ~/b {person.home}/.ssh/id_ed25519 */.env; echo x > .git/hooks/a; no_proxy= NO_PROXY= {FETCH} http://{server.host}/made"
    result = person.run(script, "--allow", server.host)
    assert (result.stdout, "cannot limit" in result.stderr) == ("b\na\n\n", True), result.stderr
    assert not (person.project / ".git/hooks/a").exists()


@pytest.mark.skipif(not shutil.which("podman"), reason="needs podman")
def test_dockers_command_line_is_one_that_a_compatible_engine_runs(person):
    limits = "--ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024"
    podman = f"podman --root {person.folder}/images --storage-driver vfs --runtime runc --cgroup-manager cgroupfs"
    engine = install(
        person, "engine", f'verb=$1; shift; [ $verb = run ] && set -- {limits} "$@"; exec {podman} $verb "$@"'
    )
    person.tier = "tier1"
    result = person.run("echo a > made; cat made ~/.ssh/id_ed25519", "--option", f"engine={engine}", "--offline")
    assert result.stdout == "a\n", result.stderr
