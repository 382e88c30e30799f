"""What each tier is asked to start. Nothing here runs a sandbox."""

import os
import sys
from pathlib import Path

import pytest

from remit.authority.terms import parse_terms
from remit.sandbox import contained, probing
from remit.sandbox.granted import Extras, Site, granted_plan
from remit.sandbox.plan import Limits, Outcome, access_to
from remit.sandbox.tier import Job
from remit.sandbox.tiers import tier_named


@pytest.fixture
def programs(tmp_path, monkeypatch):
    for name in ("bwrap", "podman"):
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def probed(programs, monkeypatch):
    """The plan that each tier is tried with, on a machine with Podman and no Docker."""
    plans, exists = {}, os.path.exists

    def run(_home, tier, plan, _argv):
        plans[tier.name] = plan
        return Outcome(0, b"contained\n")

    monkeypatch.setattr(contained, "run", run)
    monkeypatch.setattr(os.path, "exists", lambda path: path != "/var/run/docker.sock" and exists(path))
    for name in ("DOCKER_HOST", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENSHELL_SYSTEM_GATEWAY_DIR", "/nowhere")
    return plans


@pytest.mark.parametrize(
    ("platform", "names"),
    [("linux", "bubblewrap podman gvisor firecracker openshell"), ("darwin", "seatbelt podman openshell")],
)
def test_the_tiers_of_this_system_are_listed_by_what_would_run(probed, monkeypatch, platform, names):
    monkeypatch.setattr(sys, "platform", platform)
    assert [each.name for each in probing.try_tiers()] == names.split()


def test_a_microvm_is_not_tried_with_a_copy_of_this_system(probed):
    probing.try_tiers()
    assert [access_to("/usr/bin", probed[name].mounts) for name in ("bubblewrap", "firecracker")] == ["read", None]


@pytest.mark.parametrize("tier", ["bubblewrap", "podman"])
def test_no_value_is_on_a_command_line(programs, tmp_path, monkeypatch, tier):
    def spawn(_job, argv, environment, **_):
        started.append((" ".join(argv), environment))

    started, steering = [], ("DOCKER_PASSWORD", "LD_SDK_KEY")
    monkeypatch.setattr(Job, "spawn", spawn)
    variables = dict.fromkeys(("TOKEN", "HOMEBREW_TOKEN", "HTTP_PASSWORD", *steering), "hunter2")
    job = Job("run", tmp_path, ["true"], "/", [], variables, Limits(), has_terminal=False, streams={})
    tier_named(tier).launch(job)
    for reader in job.state.values():
        reader.close()
    [(line, environment)] = started
    assert ("hunter2" in line, "LD_SDK_KEY" in environment) == (False, False)


def test_a_bracket_in_a_rule_is_only_a_bracket(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project = os.path.realpath(tmp_path / "project")
    Path(project, "app/[id]").mkdir(parents=True)
    rule = '[[rule]]\nid = "a"\nverdict = "deny"\neffects = ["file.read"]\ntargets = ["app/[id]/**"]'
    site = Site(project, project, str(tmp_path / "home"), (), {}, uses_this_system=False)
    plan = granted_plan(parse_terms(f'format = 1\ndefault = "allow"\n{rule}'), site, Extras())
    assert access_to(f"{project}/app/[id]/page", plan.mounts) == "hidden"
