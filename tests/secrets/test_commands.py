import os
import subprocess

import pytest

from remit.secrets.local import LocalStore


def test_set_list_check_and_remove(user):
    assert user.json("secrets", "list") == []
    assert "for all agents" in user.remit("secrets", "set", "API_KEY", stdin="\ufeffhunter2\r\n").stdout
    user.remit("secrets", "set", "KEY", "--agent", "python:mailer", stdin="two\nlines\n")
    store = LocalStore(user.state)
    assert (store.get("shared", "API_KEY"), store.get("python:mailer", "KEY")) == ("hunter2", "two\nlines\n")
    assert [each["name"] for each in user.json("secrets", "list", "--agent", "sandbox")] == ["API_KEY"]
    checks = user.json("secrets", "check", "api_key", "KEY", "--agent", "sandbox", status=1)
    assert [each["ok"] for each in checks] == [True, False]
    assert "--agent" in user.remit("secrets", "remove", "KEY", status=1).stderr
    user.remit("secrets", "remove", "key", "--agent", "python:mailer")
    assert store.names() == [("shared", "API_KEY")]
    ledger = user.remit("audit", "export").stdout
    assert (ledger.count('"secret-set"'), ledger.count('"secret-removed"'), ledger.count("hunter2")) == (2, 1, 0)


def test_a_value_on_the_command_line_is_refused_and_not_repeated(user):
    for words in (["A", "hunter2"], ["A=hunter2"], ["A", "--value", "hunter2"]):
        result = user.remit("secrets", "set", *words, status=2)
        assert "hunter2" not in result.stdout + result.stderr
    assert "larger than" in user.remit("secrets", "set", "A", stdin="x" * 70_000, status=1).stderr
    assert not user.state.secrets.exists()


def test_import_and_rekey(user):
    (user.project / ".env.local").write_text("A=one\nB='two'\n")
    assert [each["name"] for each in user.json("secrets", "import", ".env.local")] == ["A", "B"]
    user.remit("secrets", "rekey", stdin="correct horse\n")
    assert "REMIT_MASTER_KEY" in user.remit("secrets", "list", status=1).stderr
    user.environment["REMIT_MASTER_KEY"] = "correct horse"
    user.remit("secrets", "rekey", "--key-file")
    assert LocalStore(user.state).get("shared", "B") == "two"


def test_a_typed_value_is_not_shown(user):
    ours, theirs = os.openpty()
    argv, streams = [user.program, "secrets", "set", "A"], {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(argv, env=user.environment, start_new_session=True, **streams), open(ours, "r+b", 0) as keys:
        os.close(theirs)
        assert b"Value of A" in keys.read(100)
        keys.write(b"hunter2\n")
        shown = keys.readline() + keys.readline()
    assert (b"Kept A" in shown, b"hunter2" in shown) == (True, False)
    assert LocalStore(user.state).get("shared", "A") == "hunter2"


@pytest.mark.parametrize(("words", "verdict"), [("list", "allow"), ("set A", "deny"), ("check A", "deny")])
def test_an_agent_may_only_list(bench, words, verdict):
    assert bench.call("Bash", {"command": f"remit secrets {words}"}).verdict == verdict
