"""`remit tools` as a user runs it, and manifests as people save them."""

import contextlib
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core.data import shipped_text
from remit.core.errors import RemitError
from remit.tools import preparing
from remit.tools.project import Project

GREET = shipped_text("remit.tools", "new.clad.toml").replace("$name", "t").replace("$resource", "T")


def test_init_validate_and_test_print_what_symbiont_does(user):
    user.remit("tools", "init", "greet")
    assert "already exists" in user.remit("tools", "init", "greet", status=1).stderr
    assert user.remit("tools", "validate").stdout == "greet".ljust(40) + " OK\n"
    lines = [
        line for line in user.remit("tools", "test", "greet", "--arg", "target=example").stdout.splitlines() if line
    ]
    assert [line.split()[0] for line in lines[:4]] == ["Manifest:", "Binary:", "Timeout:", "Risk:"]
    assert lines[4:] == [
        "  ✓ target (string): example → OK",
        "  Command:   greet example",
        "  Cedar:     Tool::Greet / execute_tool",
        "  [dry run — command not executed]",
    ]
    failed = user.remit("tools", "test", "tools/greet.clad.toml", "--arg", "target=a;b", "--arg", "\x1b[2J=1", status=1)
    assert (failed.stderr.count("  ✗ "), "\x1b" in failed.stderr, "Command:" in failed.stdout) == (2, False, False)
    assert user.remit("tools", "list").stdout.split() == [
        "TOOL",
        "MODE",
        "BINARY",
        "RISK",
        "CEDAR",
        "RESOURCE",
        "greet",
        "oneshot",
        "greet",
        "low",
        "Tool::Greet",
    ]
    assert user.json("tools", "schema", "greet")["inputSchema"]["required"] == ["target"]
    user.remit("tools", "test", "greet", "--arg", "target", status=2)
    assert not user.state.root.exists()


def test_symbionts_own_manifests(user, shared):
    shutil.copytree(shared / "samples/symbiont/tools", user.project / "tools")
    assert [(each["ok"], each["warnings"]) for each in user.json("tools", "validate")] == [(True, [])] * 5
    project = Project(user.project)

    def argv(name, **given):
        [tool] = project.named(name)
        return preparing.prepare(project, tool, preparing.check(project, tool, given, needs_scope=False)).argv()

    assert argv("curl_fetch", url="https://example.org", headers="A: b")[-5:] == [
        "-w",
        "\\n%{http_code}",
        "-H",
        "A: b",
        "https://example.org",
    ]
    assert argv("nmap_scan", target="192.0.2.1", scan_type="ping") == [
        "nmap",
        "-sn",
        "-PE",
        "--max-rate",
        "1000",
        "-oX",
        ".remit-output",
        "--no-stylesheet",
        "-v",
        "192.0.2.1",
    ]
    with pytest.raises(RemitError, match="option"):
        argv("nmap_scan", target="192.0.2.1", scan_type="ping", extra_flags="--script x")


def test_trust_run_and_approve_in_a_folder_of_a_repository(user, contained):
    user.project = user.project / "agent"
    (user.project / "tools").mkdir(parents=True)
    (user.project / "tools/t.clad.toml").write_text(
        GREET.replace('"t {', '"echo {').replace("[tool]", "[tool]\nhuman_approval = true")
    )
    run = ("tools", "run", "t", "--arg", "target=a b")
    assert "remit trust" in user.remit(*run, status=1).stderr
    assert user.json("trust", "--yes")["files"] == ["agent/tools/t.clad.toml"]
    held = user.json(*run, status=1)
    user.remit("approvals", "approve", held["hold"], "--digest", held["digest"])
    assert user.json(*run)["results"]["raw_output"] == "a b\n"
    assert user.json(*run, status=1)["status"] == "held"
    user.remit("audit", "verify")


def test_an_agent_may_look_at_tools_and_not_run_or_trust_them(bench):
    commands = [
        "tools list",
        "tools validate",
        "tools test a --arg b=c",
        "tools schema a",
        "tools run a",
        "tools run list",
        "trust --yes",
    ]
    assert [bench.verdict(f"remit {each}") for each in commands] == ["allow"] * 4 + ["deny"] * 3


def test_a_manifest_as_windows_saves_it(shop):
    text = (
        GREET.replace("[tool]", "[tool] # mine\nHuman-Approval = true\nhuman_aproval = 1")
        .replace("[command]", "[Command]")
        .replace('"string"', '"String"')
        .replace('"low"', '"HIGH"')
    )
    shop.write("tools/T.CLAD.TOML").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    [loaded] = Project(shop.root).manifests()
    assert (loaded.tools[0].contract.approval, loaded.tools[0].contract.manifest.risk_tier) == (True, "high")
    assert loaded.warnings[0].endswith("TOML:3: The key `human_aproval` is ignored. Did you mean `human_approval`?")
    assert shop.trust().bench.call("t", {"target": "a"}).decision.rule == "contract.approval"


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("= 30", '= "30"', ":6: '30' is not a whole number"),
        ('type = "string"', 'type = "strng"', ":13: There is no type `strng`"),
        ('type = "string"', 'type = "enum"', "needs `allowed`"),
        ('type = "string"', 'type = "port"\ndefault = 0', "default is refused"),
        ('type = "string"', 'type = "string"\npattern = "("', "not a regular expression"),
        ("t {target}", "t {tagret}", ":20: `tagret` is not declared"),
        ("t {target}", "{target}", "never with a placeholder"),
        ("t {target}", "t '{target}", "open quote"),
        ("t {target}", "t {_secret:a}", "seen by others"),
        ("[output]", "[command.conditionals]\na = { when = 'target > 1', template = '' }\n[output]", "not a condition"),
        ("[output]", "[filesystem]\nread = ['../a']\n[output]", "not a relative path"),
        ("[output]", "[http]\nmethod = 'GET'\nurl = 'https://{target}.example.org'\n[output]", "any host"),
        ("[output]", "[http]\nmethod = 'GET'\nurl = 'https://example.org/?k={_secret:a}'\n[output]", "seen by others"),
        ("[output]", "[http]\nmethod = 'GET'\nurl = 'https://a:b@example.org'\n[output]", "no credentials"),
        ('format = "text"', "", "`format` is missing"),
    ],
)
def test_a_mistake_is_named(shop, old, new, problem):
    assert problem in Project(shop.root).load(shop.write("tools/t.clad.toml", GREET.replace(old, new, 1))).problem


def test_mistakes_across_files(shop):
    shop.write("tools/a.clad.toml", GREET), shop.write("tools/b.clad.toml", GREET)
    shop.write("scope/scope.toml", "[scope]\nexcludes = ['192.0.2.1']")
    project = Project(shop.root)
    assert (project.tools(), "scope.toml:2: The key `excludes` is not known" in project.problems()[0]) == ([], True)


VALUES = [
    "1",
    "-1",
    "1.5",
    "true",
    "''",
    "'{'",
    "'{target}'",
    "[]",
    "[1]",
    "[[]]",
    "{}",
    "{ a = 1 }",
    "2020-01-01",
    "'session'",
]
KEYS = [
    "mode",
    "default",
    "allowed",
    "pattern",
    "min",
    "schemes",
    "defaults.a",
    "mappings.target",
    "conditionals.a",
    "executor",
    "parser",
    "required",
    "properties",
    "Name",
]


@given(st.integers(0, GREET.count("\n") - 1), st.sampled_from([None, *KEYS]), st.sampled_from(VALUES))
def test_any_manifest_loads_or_names_its_file(tmp_path, place, key, value):
    lines = GREET.splitlines()
    lines[place] = f"{lines[place]}\n{key} = {value}" if key else f"{lines[place].partition('=')[0]} = {value}"
    (path := tmp_path / "t.clad.toml").write_text("\n".join(lines))
    loaded = (project := Project(tmp_path)).load(path)
    assert loaded.tools or loaded.problem.startswith(str(path))
    for tool in loaded.tools:
        assert tool.schema()["name"] == tool.name
        with contextlib.suppress(RemitError):
            preparing.prepare(project, tool, preparing.check(project, tool, {"target": "a"}))
