import json

import pytest
from openshell._proto import openshell_pb2 as api

from remit.core import limits
from remit.core.errors import CutShortError, RemitError
from remit.core.home import Home
from remit.sandbox.openshell import history
from remit.sandbox.openshell.backend import Gateway, MovedError, NotLoadedError, compile_grant
from remit.sandbox.openshell.registry import gateways
from tests.support.openshell_gateway import OpenShellGateway, rule_for, usual_policy

TERMS = '[[rule]]\nid = "api"\nverdict = "allow"\neffects = ["network.request"]\ntargets = ["api.example.com"]'
COMPILED = compile_grant(TERMS, ["/usr/bin/curl"])


@pytest.fixture
def gateway(server, monkeypatch):
    monkeypatch.setattr(limits, "OPENSHELL_LOOKUP_SECONDS", 0.1)
    server.add_sandbox("box")
    with Gateway(server.endpoint) as gateway:
        yield gateway


def apply(gateway):
    return gateway.apply("box", COMPILED, expected=gateway.read("box"))


def test_apply_waits_for_the_load_and_restore_is_exact(server, gateway):
    policy = usual_policy()
    policy.network_policies["old"].CopyFrom(rule_for("old.example.com"))
    policy.network_middlewares["kept"].middleware = "openshell/regex"
    # A field of a newer gateway.
    policy.network_policies["old"].endpoints[0].MergeFromString(b"\xa0\x06\x01")
    box = server.add_sandbox("box", policy)
    before = gateway.read("box")
    assert before.rules == ("old.example.com:443 for /**: {100: 1}",)
    after = gateway.apply("box", COMPILED, expected=before)
    assert (after.revision, after.is_loaded, after.digest, after.rules) == (2, True, COMPILED.digest, COMPILED.rules)
    assert (box.policy.filesystem, box.policy.network_middlewares) == (policy.filesystem, policy.network_middlewares)
    assert apply(gateway) == after
    restored = gateway.restore("box", before.snapshot, expected=after)
    assert (restored.revision, restored.digest, box.policy) == (3, before.digest, policy)


@pytest.mark.parametrize("move", ["tamper", "add_sandbox"])
def test_nothing_is_sent_once_the_revision_or_identity_has_moved(server, gateway, move):
    before = gateway.read("box")
    getattr(server, move)("box")
    with pytest.raises(MovedError):
        gateway.apply("box", COMPILED, expected=before)
    with pytest.raises(MovedError):
        gateway.restore("box", before.snapshot, expected=before)
    assert "UpdateConfig" not in server.calls


def test_a_sandbox_that_is_replaced_at_the_last_moment_is_never_reported_as_changed(server, gateway):
    """The gateway takes a name and a version, and no id. A new sandbox can happen to have both."""
    server.faults.add("replace")
    with pytest.raises(CutShortError, match="replaced"):
        apply(gateway)
    server.faults.add("replace")
    with pytest.raises(MovedError):
        gateway.apply("box", compile_grant("format = 1", []), expected=gateway.read("box"))
    assert len(server.sandboxes["box"].revisions) == 1


def test_a_static_change_is_refused_even_if_the_gateway_would_store_it(server, gateway):
    wider = usual_policy()
    wider.filesystem.read_write.append("/var")
    server.add_sandbox("other", wider)
    with pytest.raises(RemitError, match="filesystem cannot change"):
        gateway.restore("box", gateway.read("other").snapshot, expected=gateway.read("box"))


@pytest.mark.parametrize("snapshot", ["", "remit-openshell-policy/1 ", "remit-openshell-policy/1 /w==", "version: 1"])
def test_a_damaged_snapshot_is_not_an_empty_policy(gateway, snapshot):
    with pytest.raises(RemitError, match="not a snapshot"):
        gateway.restore("box", snapshot, expected=gateway.read("box"))


@pytest.mark.parametrize(("fault", "sent"), [("lose_reply", 1), ("churn", 2)])
def test_only_a_change_that_was_refused_is_sent_again(server, gateway, fault, sent):
    server.faults.add(fault)
    assert (apply(gateway).revision, server.calls.count("UpdateConfig")) == (2, sent)


@pytest.mark.parametrize(("fault", "words"), [("lose_request", "may yet arrive"), ("never_load", "not seen to load")])
def test_an_unknown_outcome_is_cut_short(server, gateway, monkeypatch, fault, words):
    monkeypatch.setattr(limits, "OPENSHELL_LOAD_SECONDS", 0.2)
    server.faults.add(fault)
    with pytest.raises(CutShortError, match=words):
        apply(gateway)
    assert server.calls.count("UpdateConfig") == 1


@pytest.mark.parametrize(("fault", "words"), [("fail_load", "engine rejected"), ("widen", "extra: elsewhere")])
def test_a_change_that_is_not_in_force_can_be_rolled_back(server, gateway, fault, words):
    before = gateway.read("box")
    server.faults.add(fault)
    with pytest.raises(NotLoadedError, match=words) as caught:
        apply(gateway)
    assert gateway.restore("box", before.snapshot, expected=caught.value.reading).is_loaded


def test_a_failed_read_raises(server, gateway):
    server.faults.add("fail_read")
    for name in ("box", "absent", "../box"):
        with pytest.raises(RemitError, match=name):
            gateway.read(name)
    server.sandboxes["box"].revisions[-1].ClearField("policy")
    with pytest.raises(RemitError, match="gave no policy"):
        gateway.read("box")


@pytest.mark.parametrize("source", ["provider", "advisor", "global"])
def test_rules_from_elsewhere_show_and_stop_a_change(server, gateway, source):
    applied, box = apply(gateway), server.sandboxes["box"]
    if source == "provider":
        box.provided["github"] = rule_for("api.github.com")
    elif source == "advisor":
        box.settings["proposal_approval_mode"] = "auto"
    else:
        server.global_policy = usual_policy()
        server.global_policy.network_policies["all"].CopyFrom(rule_for("a.example.com"))
    now = gateway.read("box")
    assert (now.revision, now.snapshot, len(now.imposed)) == (applied.revision, applied.snapshot, 1)
    assert now.digest != applied.digest
    with pytest.raises(RemitError, match="cannot take away"):
        apply(gateway)


def test_a_stopped_sandbox_has_nothing_loaded(server, gateway):
    server.sandboxes["box"].sandbox.status.phase = api.SANDBOX_PHASE_STOPPED
    assert not gateway.read("box").is_loaded
    with pytest.raises(RemitError, match="is stopped"):
        apply(gateway)


def test_the_states_of_a_check(server, gateway):
    good = gateway.check()
    assert (good.state, good.version) == ("handshake_verified", "0.1.7")
    assert [gateway.check(name).state for name in ("box", "absent")] == ["policy_readable", "handshake_verified"]
    for fault, state in {"down": "configured_unreachable", "refuse_caller": "identity_unconfirmed"}.items():
        server.faults.add(fault)
        assert gateway.check().state == state
    server.version = "0.0.104"
    assert gateway.check().state == "identity_unconfirmed"
    assert Gateway("absent").check().state == Gateway().check().state == "unconfigured"


@pytest.mark.parametrize("endpoint", ["http://gateway.invalid", "https://gateway.invalid", "http://a:hunter2@localhost", "unix:///s"])  # fmt: skip
def test_no_channel_is_made_to_another_machine_without_mutual_tls(endpoint, monkeypatch):
    monkeypatch.delattr("grpc.secure_channel")
    monkeypatch.delattr("grpc.insecure_channel")
    health = Gateway(endpoint).check()
    assert health.state == "unconfigured"
    assert "hunter2" not in repr(health)


def test_mutual_tls_checks_both_ends(config):
    with OpenShellGateway(mtls=True) as server, OpenShellGateway(mtls=True) as other:
        folder = server.register(config) / "mtls"

        def check(name="test"):
            with Gateway(name) as gateway:
                return gateway.check()

        assert check().state == check(server.endpoint).state == "handshake_verified"
        key, server.calls = (folder / "tls.key").read_bytes(), []
        (folder / "tls.key").unlink()
        assert not check().is_ok
        (folder / "tls.key").write_bytes(key)
        (folder / "ca.crt").write_bytes((other.folder / "mtls/ca.crt").read_bytes())
        assert (check().state, server.calls) == ("identity_unconfirmed", [])


def test_listing_gateways_changes_nothing_and_survives_a_damaged_one(server, config, tmp_path):
    server.register(config, "one")
    (server.register(config, "two", is_active=False) / "metadata.json").write_text("{")
    for name in ("one", "shared"):
        (folder := tmp_path / "system/gateways" / name).mkdir(parents=True)
        (folder / "metadata.json").write_text(json.dumps({"gateway_endpoint": server.endpoint, "auth_mode": "oidc"}))
    found = [(each.name, each.auth, each.is_active, bool(each.problem)) for each in gateways()]
    assert found == [("one", "plaintext", True, False), ("shared", "oidc", False, False), ("two", "", False, True)]
    assert "signs people in with oidc" in Gateway("shared").check().detail
    assert ((config / "openshell/active_gateway").read_text(), server.calls) == ("one", [])


def test_a_newer_remits_history_is_not_taken_for_a_damaged_one(tmp_path):
    history.keep(home := Home(tmp_path / "state"), "box", [])
    [file] = home.openshell.rglob("*.json")
    file.write_text(file.read_text().replace("history/1", "history/2"))
    with pytest.raises(RemitError, match="newer remit"):
        history.steps(home, "box")
