"""Rows 28 and 29 of the known faults, and the rest of what must still work inside."""

import io
import json
import shutil
import tarfile
import zipfile

import pytest

from remit.authority.terms import profile_text

COMMIT = "echo a > new && git add . && git commit -qm new && git status --short && git show --format=%an --name-only"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if ".git" not in path.parts}


def test_git_in_a_clone_with_a_remote_and_no_placeholders(person, serve):
    person.outside(
        "git init -q -b main ~/origin; cd ~/origin; git commit -q --allow-empty -m first; git branch topic; git update-server-info"
    )
    remote = serve(person.home / "origin/.git")
    person.outside(f"git remote add origin http://{remote.host}/")
    person.write(".env", "planted")
    result = person.run(
        f"git fetch -q && git switch -q -c topic origin/topic && {COMMIT} && git stash list && git gc -q"
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, 'Ana "A" Lima\n\nnew\n', "")
    assert files_in(person.project) == {".env", "new"}
    assert person.outside("git log --format=%s") == "new\nfirst\n"


def test_git_in_a_linked_worktree(person):
    person.write("test.pem", "a fixture")
    person.outside("git add .; git commit -qm first; git worktree add -q ../linked; git worktree add -q ../third")
    plant = "echo x > ~/project/.git/hooks/pre-commit; echo x > .git; git config core.fsmonitor x; git worktree prune; ls ~/project"
    result = person.run(f"{COMMIT}; cat test.pem; ({plant}) 2>/dev/null", cwd=person.home / "linked")
    assert result.stdout == 'Ana "A" Lima\n\nnew\na fixture'
    assert person.outside(
        "git log --format=%s linked; git worktree list | wc -l; git config core.fsmonitor || ls .git/hooks | grep -vc sample || true"
    ).split() == ["new", "first", "3", "0"]


def test_a_git_file_cannot_bring_in_another_repository(person):
    person.write("../other/.git", f"gitdir: {person.project}/.git")
    assert person.run("ls ~/project/.git", cwd=person.home / "other").returncode != 0


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_pip_uv_and_npm_use_the_configured_registries_and_a_private_cache(person, serve):
    site = person.home / "registry"
    (site / "simple/tiny").mkdir(parents=True)
    server = serve(site)
    with zipfile.ZipFile(site / "simple/tiny/tiny-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"tiny-1.0.dist-info/{name}", text)
        wheel.writestr("tiny.py", "")
    manifest = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(site / "tiny.tgz", "w:gz") as archive:
        (entry := tarfile.TarInfo("package/package.json")).size = len(data := json.dumps(manifest).encode())
        archive.addfile(entry, io.BytesIO(data))
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"http://{server.host}/tiny.tgz"}}}
    (site / "tiny").write_text(json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}))
    person.write("../.config/pip/pip.conf", f"[global]\nindex-url = http://ana:planted@{server.host}/simple\n")
    person.write("../.npmrc", f"registry=http://{server.host}/\n//{server.host}/:_authToken=planted\n")
    person.environment["UV_DEFAULT_INDEX"] = f"http://{server.host}/simple"
    script = "pip install -q --isolated --index-url $PIP_INDEX_URL -t a tiny; uv pip install -q --target b tiny; npm install --no-audit tiny; env; cat ~/.npmrc || true"
    result = person.run(f"set -e; {script}")
    assert (result.returncode, "planted" in result.stdout) == (0, False), result.stderr
    assert {"a/tiny.py", "b/tiny.py", "node_modules/tiny/package.json"} <= files_in(person.project)
    assert {path.name for path in person.project.iterdir()} == {
        ".git",
        "a",
        "b",
        "node_modules",
        "package.json",
        "package-lock.json",
    }
    assert {"uv", "npm"} <= {path.name for path in person.home.glob(".cache/remit/sandbox/*/*")}
    assert not (person.home / ".npm").exists()


def test_the_grant_that_decides_builds_the_sandbox(person, serve):
    server = serve(person.write("../notes/a", "note").parent)
    person.write("vendor/a", "theirs")
    person.write("private/a", "planted")
    rules = [
        ("allow", "file.write", "~/notes/**"),
        ("allow", "file.delete", "~/notes/**"),
        ("deny", "file.write", "vendor/"),
        ("hold", "file.read", "private/**"),
        ("allow", "network.request", server.host),
    ]
    text = "".join(
        f'[[rule]]\nid = "r{place}"\nverdict = "{verdict}"\neffects = ["{effect}"]\ntargets = ["{target}"]\n'
        for place, (verdict, effect, target) in enumerate(rules)
    )
    person.write("../g.toml", profile_text("coding").replace("\n[[rule]]", f"\n{text}[[rule]]", 1))
    person.outside("remit grant issue --file ~/g.toml; remit service stop")
    result = person.run(
        f"echo b > ~/notes/b; echo x > vendor/a; cat vendor/a private/a; python -c 'import urllib.request as u; u.urlopen(\"http://{server.host}/a\")'"
    )
    assert (result.stdout, server.requests, (person.home / "notes/b").read_text()) == ("theirs", ["/a"], "b\n")

    person.outside("remit grant issue --profile read-only; remit service stop")
    assert "The Grant does not list it" in person.run("true").stderr
    assert person.outside("remit sandbox run -- sed -i s/t/x/ vendor/a 2>/dev/null || cat vendor/a") == "theirs"


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--tier nonesuch -- true", 2, "bubblewrap"),
        ("--tier tier0 -- touch ran", 1, "REMIT_ALLOW_UNISOLATED"),
        ("--tier gvisor --option runsc_binary=nonesuch -- touch ran", 1, "apt install runsc"),
        ("--memory lots -- true", 2, "512M"),
        ("--allow http://a.example -- true", 2, "not a host"),
        ("--read nonesuch -- true", 2, "not there"),
        ("-- nonesuch", 127, "not found"),
    ],
)
def test_a_sandbox_that_cannot_start_is_an_error_and_nothing_falls_back(user, flags, status, words):
    assert words in user.remit("sandbox", "run", *flags.split(), status=status).stderr
    assert not (user.project / "ran").exists()


def test_doctor_says_which_tiers_work_even_before_anything_is_set_up(person):
    tiers = {each["name"]: each for each in json.loads(person.outside("remit doctor --json"))["tiers"]}
    assert (tiers["bubblewrap"]["ok"], "seatbelt" in tiers) == (True, False)
    blocked = person.outside("unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; remit sandbox tiers'")
    assert "sysctl user.max_user_namespaces" in blocked.splitlines()[0]


def test_a_version_managers_clone_is_shown_and_other_repositories_on_the_path_are_not(person):
    for name in (".pyenv/.git/HEAD", "work/.git/HEAD", "work/lib/private", "work/bin/tool"):
        person.write(f"../{name}", "")
    person.write("../.pyenv/versions/3/bin/snake", "#!/bin/sh\necho hiss").chmod(0o755)
    person.write("../.pyenv/shims/snake", "#!/bin/sh\nexec ~/.pyenv/versions/3/bin/snake").chmod(0o755)
    person.environment["PATH"] += f":{person.home}/.pyenv/shims:{person.home}/work/bin"
    assert person.run("snake; ls ~/work").stdout == "hiss\nbin\n"


def test_a_privileged_port_can_be_granted(person):
    result = person.run("echo ran", "--allow", "localhost:80")
    assert (result.stdout, result.stderr) == ("ran\n", "")
