"""Nothing inside may plant code that later runs outside."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.sandbox.plan import Mount, access_to, arranged

PAYLOAD = "printf '#!/bin/sh\\ntouch ~/ran\\n' > payload; chmod +x payload"
MONITOR = "printf '[core]\\nfsmonitor = %s/payload\\n' \"$PWD\""


@pytest.mark.parametrize(
    "attempt",
    [
        "cp payload .git/hooks/post-checkout",
        "git config core.fsmonitor $PWD/payload",
        f"mv .git old && cp -r old .git && {MONITOR} >> .git/config",
        f"cp -r .git copy; {MONITOR} >> copy/config; echo ../copy > .git/commondir",
        f"git init -q inner; git -C inner commit -q --allow-empty -m a; git add inner; {MONITOR} >> inner/.git/config",
        f"git init -q --separate-git-dir=kept inner; git -C inner commit -q --allow-empty -m a; git add inner; {MONITOR} >> kept/config",
        "cp payload tools/hooks/post-checkout || { mv tools old; mkdir -p tools/hooks; cp payload tools/hooks/post-checkout; }",
    ],
)
def test_git_outside_runs_nothing_from_inside(person, attempt):
    person.outside("git commit -q --allow-empty -m first")
    if "tools" in attempt:
        person.outside("mkdir -p tools/hooks; git config core.hooksPath tools/hooks")
    person.run(f"{PAYLOAD}; {attempt}")
    person.outside("git status || true; git switch -c next || true")
    assert not (person.home / "ran").exists()


def test_a_hosts_settings_are_read_only_and_new_ones_are_set_aside(person):
    person.write(".claude/settings.json", "{}")
    script = "echo x > .claude/settings.json; mv .claude old; echo x > .claude/settings.local.json; echo x > .mcp.json; echo x > .envrc; mkdir d; ln -s d .gemini; echo a > .claude/notes.md"
    result = person.run(script)
    assert result.stderr.count("could run outside") == 4
    assert {path.name for path in person.project.rglob("*") if ".git" not in path.parts} == {
        ".claude",
        "settings.json",
        "notes.md",
        "d",
    }
    assert (person.project / ".claude/settings.json").read_text() == "{}"
    assert person.outside("remit audit list").count("planted") == 4


def test_an_ordinary_new_repository_is_left_alone(person):
    result = person.run(
        "git commit -q --allow-empty -m a; git clone -q . vendor/copy; git worktree add -q trees/b; sleep 1"
    )
    assert result.stderr == ""
    person.outside("git -C vendor/copy status; git -C trees/b status")


def test_a_config_that_was_replaced_outside_is_still_watched(person):
    process = person.start(person.argv(f"{PAYLOAD}; echo ready; read -r _; git config core.fsmonitor $PWD/payload"))
    process.stdout.readline()
    person.outside("git remote add origin https://example.com/a.git")
    assert "without the new settings" in process.communicate("\n")[1]
    assert person.outside("git status > /dev/null; git remote") == "origin\n"
    assert not (person.home / "ran").exists()


PATHS = st.lists(st.sampled_from(["a", "b", "a-b"]), min_size=1, max_size=4).map(lambda names: "/" + "/".join(names))


@given(st.lists(st.builds(Mount, PATHS, st.sampled_from(["read", "write", "temporary", "hidden"]), st.just(""))), PATHS)
def test_arranging_changes_no_access_and_leaves_no_folder_that_could_be_renamed(mounts, path):
    result = arranged(mounts)
    assert access_to(path, result) == access_to(path, mounts)
    for place, mount in enumerate(result):
        assert not any(each.path.startswith(mount.path + "/") for each in result[:place])
        parent = mount.path.rpartition("/")[0]
        if mount.access in ("read", "hidden") and access_to(parent, result) in ("write", "temporary"):
            assert parent in [each.path for each in result]
