import json
import re
import shlex

import pytest


def test_the_demo_touches_no_real_state(user):
    report = user.json("demo")
    assert [scene["completion"] for scene in report["scenes"]] == ["verified", "incomplete", "verified", "incomplete"]
    denials = [[call["rule"] for call in scene["calls"] if call["verdict"] != "allow"] for scene in report["scenes"]]
    assert denials == [[], ["provenance.unvouched"], ["source.not-allowed"], []]
    assert report["forgery_caught"]
    assert [path.name for path in user.home.iterdir()] == ["project"]


def test_explain_works_before_anything_is_set_up(user):
    report = user.json("explain", "make && rm -r ../a")
    assert (report["verdict"], report["rule"]) == ("hold", "outside-project")
    assert {"kind": "file.delete", "target": f"{user.home}/a", "place": "outside"} in report["effects"]
    assert not user.state.root.exists()


def test_the_command_that_explain_offers_allows_that_and_no_more(protected):
    offered = protected.json("explain", "git push -f origin 'my branch'")["allow_with"]
    protected.remit(*shlex.split(offered)[1:])
    assert [protected.ask(f"git push -f origin {name}")[0] for name in ("'my branch'", "main")] == ["silent", "ask"]
    assert protected.json("explain", "remit pause 1h")["allow_with"] is None


def test_the_line_that_a_hold_prints_works(protected):
    number = re.search(r"remit allow (\d+)", protected.ask("cat .env")[1])[1]
    protected.remit("allow", number, status=2)
    exception = protected.json("allow", number, "--session")
    assert protected.ask("cat .env")[0] == "silent"
    assert ".env" in protected.remit("grant", "list").stdout
    protected.remit("grant", "revoke", exception["id"])
    assert protected.ask("cat .env")[0] == "ask"


def test_a_grant_is_edited_as_commented_toml(protected):
    mine = '# Mine.\n[[rule]]\nid = "no-make"\nverdict = "deny"\ntargets = ["make"]\n\n[[rule]]\nid = "credentials"'
    text = protected.remit("grant", "show").stdout.replace('[[rule]]\nid = "credentials"', mine)
    (protected.project / "g.toml").write_text("\ufeff" + text.replace("\n", "\r\n"))
    issued = protected.json("grant", "issue", "--file", "g.toml", "--expires", "7d")
    assert issued["expires_at"]
    assert "# Mine." in protected.remit("grant", "show", issued["id"]).stdout
    assert protected.ask("make")[0] == "deny"

    protected.environment["EDITOR"] = "sed -i.old s/deny/maybe/"
    protected.environment["TMPDIR"] = str(protected.home)
    assert "Your edit is kept" in protected.remit("grant", "edit", status=1).stderr
    protected.environment["EDITOR"] = "sed -i.old s/deny/hold/"
    protected.remit("grant", "edit")
    assert protected.ask("make")[0] == "ask"
    assert [grant["state"] for grant in protected.json("grant", "list", "--all")] == ["replaced", "replaced", "active"]


def test_pause_and_resume(protected):
    protected.remit("pause", "2d", status=2)
    protected.remit("pause", "15m")
    assert protected.json("status")["paused_until"]
    assert protected.ask("sudo ls")[0] == "silent"
    protected.remit("resume")
    assert protected.ask("sudo ls")[0] == "ask"
    assert [receipt.get("event") for receipt in protected.json("audit", "list", "-n", "4")] == [
        "pause",
        None,
        "resume",
        None,
    ]


def test_an_export_verifies_elsewhere(protected, tmp_path):
    protected.ask("sudo ls")
    export, key = protected.remit("audit", "export").stdout, protected.remit("audit", "key").stdout.strip()
    (tmp_path / "export").write_text(export)
    protected.environment["REMIT_HOME"] = str(tmp_path / "elsewhere")
    assert "--public-key" in protected.remit("audit", "verify", tmp_path / "export").stdout
    assert protected.json("audit", "verify", tmp_path / "export", "--public-key", key)["key_known"]
    protected.remit("audit", "verify", tmp_path / "export", "--public-key", "0" * 64, status=1)
    protected.remit("audit", "verify", "-", stdin=export.replace('"hold"', '"allow"'), status=1)
    protected.remit("audit", "verify", status=1)


def test_an_agents_text_stays_text_in_the_terminal(protected):
    number = re.search(r"remit allow (\d+)", protected.ask("rm '../[red]a\x1b[2J'", session_id="\x1b[31m")[1])[1]
    for arguments in (["audit", "list", "--verdict", "hold"], ["audit", "show", number]):
        output = protected.remit(*arguments).stdout
        assert "a\\x1b[2J" in output
        assert "\x1b" not in output
    assert f"receipt {number}: hold" in protected.remit("logs").stdout


def test_a_bad_policy_edit_shows_in_status_and_the_log(protected):
    (protected.state.policies / "mine.cedar").write_text("forbid(")
    assert "last good" in protected.json("status")["problems"][0]
    assert "last good" in json.loads(protected.run_hook(protected.payload("ls")).stdout)["systemMessage"]
    assert "last good" in protected.remit("logs").stdout
    protected.remit("policy", "check", status=1)


def test_policy_evaluate_answers_as_symbiont_does(user):
    def evaluate(event, *flags, **options):
        return user.remit("policy", "evaluate", "--stdin", *flags, stdin=event, **options)

    read = '{"tool_name": "Read", "tool_input": {"file_path": "a"}}'
    assert evaluate(read).stdout == "deny\n"
    (user.project / "policies").mkdir()
    assert evaluate(read).stdout == "deny\n"
    (user.project / "policies/a.cedar").write_text(
        'permit(principal, action == Symbi::Action::"tool_call::Read", resource);'
    )
    expected = {
        "decision": "allow",
        "reason": "allow policies matched: a_0",
        "tool": "Read",
        "policies_dir": "./policies",
    }
    plain = evaluate(read)
    assert (plain.stdout, json.loads(plain.stderr)) == ("allow\n", expected)
    assert json.loads(evaluate(read, "--json").stdout) == expected
    assert json.loads(evaluate("{}", "--json").stdout)["tool"] == "unknown"
    evaluate("junk", status=2)
    user.remit("policy", "evaluate", status=2)
    user.remit("policy", "evaluate", "--input", "absent", status=2)
    (user.project / "policies/b.cedar").write_text("junk")
    assert json.loads(evaluate(read, "--json").stdout)["reason"].startswith("Cedar parse error in policies/b.cedar: ")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("nonesuch", 2),
        ("audit show x", 2),
        ("audit list", 0),
        ("audit verify", 1),
        ("grant issue --file absent", 1),
        ("status", 0),
        ("logs", 0),
    ],
)
def test_exit_statuses_before_anything_is_set_up(user, arguments, status):
    user.remit(*arguments.split(), status=status)
    assert not user.state.root.exists()
