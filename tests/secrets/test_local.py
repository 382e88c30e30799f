from concurrent.futures import ThreadPoolExecutor

import pytest

from remit.core import limits
from remit.core.errors import RemitError
from remit.secrets.dispatch import hand_over
from remit.secrets.local import LocalStore
from remit.secrets.names import SHARED


@pytest.fixture
def store(bench):
    return LocalStore(bench.state)


def test_an_agent_gets_its_own_then_the_shared_then_the_variable(store, take, monkeypatch):
    monkeypatch.setenv("TOOLCLAD_SECRET_API_KEY", "from the variable")
    store.put("python:other", {"API_KEY": "not yours"})
    assert take("api-key") == "from the variable"
    store.put(SHARED, {"API_KEY": "for all"})
    assert take("api-key") == "for all"
    store.put("sandbox", {"api_key": "yours"})
    assert (take("API_KEY"), take("API_KEY", "codex")) == ("yours", "for all")


def test_each_use_has_a_receipt_and_nothing_on_disk_has_the_value(bench, store):
    store.put("claude-code", {"GITHUB_TOKEN": "plain-words-here"})
    handed = hand_over(bench.gate, bench.caller(), ["GITHUB_TOKEN"] * 2, tool="deploy", decision=7)
    bench.restart()
    [used] = [each for each in bench.gate.ledger.newest_first() if each.event == "secret-used"]
    assert (used.agent, used.session, used.tool, used.decision) == ("claude-code", "s1", "deploy", 7)
    assert (used.subject, used.digest) == ("GITHUB_TOKEN", None)
    assert used.reason == "Took from the local store (claude-code) the value of GITHUB_TOKEN"
    assert handed.mask("is plain-words-here") == "is [redacted]"
    assert "plain-words" not in repr(handed)
    assert not any(b"plain-words" in path.read_bytes() for path in bench.state.root.rglob("*") if path.is_file())
    assert b"GITHUB" not in bench.state.secrets.read_bytes()


def test_one_missing_secret_hands_over_none(bench, store):
    store.put(SHARED, {"A": "value"})
    with pytest.raises(RemitError, match="remit secrets set B --agent claude-code"):
        hand_over(bench.gate, bench.caller(), ["A", "B"], tool="deploy", decision=1)
    assert not any(each.event == "secret-used" for each in bench.gate.ledger.newest_first())


def test_nothing_is_handed_over_without_a_receipt(bench, store, take):
    store.put(SHARED, {"A": "value"})
    bench.state.checkpoint.write_text("damaged")
    bench.restart()
    with pytest.raises(RemitError, match="checkpoint"):
        take("A")


def test_references_name_a_secret_in_the_store(store, take):
    store.put(SHARED, {"webhooks/github/secret": "value"})
    assert take("vault://webhooks/github/secret") == take("file://webhooks/github/secret") == "value"


@pytest.mark.parametrize("name", ["", "a b", "../x", "a/../b", "file:///etc/hostname", "A=b", "é", "a" * 129, "a\n"])
def test_other_names_are_refused(take, name):
    with pytest.raises(RemitError, match="not the name of a secret"):
        take(name)


@pytest.mark.parametrize("variable", ["REMIT_MASTER_KEY", "SYMBIONT_MASTER_KEY"])
def test_a_master_key_locks_the_store(bench, store, take, monkeypatch, tmp_path, variable):
    monkeypatch.setenv(variable, "correct horse")
    store.put(SHARED, {"A": "value"})
    assert bench.state.secrets.read_bytes().startswith(b"remit-secrets/1 argon2id ")
    monkeypatch.setenv(variable, "wrong horse")
    with pytest.raises(RemitError, match="the key is wrong"):
        store.put(SHARED, {"B": "value"})
    monkeypatch.delenv(variable)
    with pytest.raises(RemitError, match="Set REMIT_MASTER_KEY"):
        take("A")
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfcorrect horse\r\n")
    monkeypatch.setenv(f"{variable}_FILE", str(tmp_path / "key"))
    assert take("A") == "value"


def test_a_later_master_key_does_not_lock_the_user_out(store, take, monkeypatch):
    store.put(SHARED, {"A": "value"})
    monkeypatch.setenv("SYMBIONT_MASTER_KEY", "some project's")
    store.put(SHARED, {"B": "other"})
    monkeypatch.delenv("SYMBIONT_MASTER_KEY")
    assert (take("A"), take("B")) == ("value", "other")


def test_any_damage_is_noticed(bench, store):
    store.put(SHARED, {"A": "value"})
    whole = bench.state.secrets.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            bench.state.secrets.write_bytes(damaged)
            with pytest.raises(RemitError, match="damaged"):
                store.get(SHARED, "A")


def test_writers_do_not_lose_each_others_secrets(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: store.put(SHARED, {f"N{number}": "value"}), range(24)))
    assert len(store.names()) == 24


def test_a_full_store_stays_as_it_was(store, monkeypatch):
    monkeypatch.setattr(limits, "SECRET_STORE_BYTES", 200)
    store.put(SHARED, {"A": "value"})
    with pytest.raises(RemitError, match="full"):
        store.put(SHARED, {"B": "x" * 200})
    assert store.names() == [(SHARED, "A")]


@pytest.mark.parametrize("file", ["secrets", "secrets_key"])
def test_a_newer_format_is_not_taken_for_damage(bench, store, file):
    store.put(SHARED, {"A": "value"})
    path = getattr(bench.state, file)
    path.write_bytes(path.read_bytes().replace(b"/1 ", b"/2 ", 1))
    with pytest.raises(RemitError, match=r"a newer remit\. Upgrade remit\.$"):
        store.put(SHARED, {"B": "value"})


@pytest.mark.parametrize("text", ['format = 2\nnew = "key"', 'format = 2\n[secrets]\ntype = "local"'])
def test_newer_settings_are_refused(bench, take, text):
    bench.state.secrets_settings.write_text(text)
    with pytest.raises(RemitError, match=r"secrets\.toml:1: .*upgrade remit"):
        take("A")
