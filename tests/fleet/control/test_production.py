import contextlib
import hashlib
import hmac
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa
from alembic import command

from remit.automation.databases import Database
from remit.core import times
from remit.core.errors import RemitError
from remit.discovery.assets import Asset
from remit.fleet import wire
from remit.fleet.control import migrating, rollout, sweeps, tables
from remit.fleet.control.actions import environments
from remit.fleet.control.plane import Act, Plane, itself
from remit.fleet.control.roles import Principal
from remit.fleet.control.settings import read_settings
from tests.support.fleet import Simulated
from tests.support.listeners import Listener
from tests.support.model_server import ModelServer
from tests.support.openshell_gateway import OpenShellGateway
from tests.support.production import Production
from tests.support.up import eventually
from tests.support.user import User

HOST = Asset(kind="host", name="claude-code", path="/home/private/.claude", id="host-1")


def reaching(host):
    return f'[[rule]]\nid = "api"\nverdict = "allow"\neffects = ["network.request", "network.send"]\ntargets = ["{host}"]\n'


@pytest.fixture(scope="module")
def real(postgres, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        user, gateway, sink, model = map(
            stack.enter_context, (User(tmp_path_factory.mktemp("real")), OpenShellGateway(), Listener(), ModelServer())
        )
        tenants = " ".join(f"{each}={gateway.endpoint}" for each in ("boxes", "lost", "failing"))
        settings = {
            "heartbeat_seconds": 0.3,
            "silent_seconds": 3,
            "gateways": tenants,
            "webhook_url": sink.url,
            "webhook_secret": "shared",
        }
        made = stack.enter_context(
            Production(user, postgres.new_database(), model="m", model_url=f"{model.url}/v1", **settings)
        )
        made.server, made.gateway, made.sink, made.model = made.serve(), gateway, sink, model
        made.start("worker")
        made.plane = Plane(read_settings(made.variables))
        stack.callback(made.plane.database.close)
        yield made


def sandbox_of(real, tenant):
    team = real.team(real.server, tenant)
    team.device().upload([HOST])
    [asset], _ = team.owner.items("/assets"), real.gateway.add_sandbox(tenant)
    team.owner.post(f"/assets/{asset['id']}/confirm")
    team.owner.post(f"/assets/{asset['id']}/bindings", 400, gateway="http://127.0.0.1:1", sandbox=tenant)
    binding = team.owner.post(f"/assets/{asset['id']}/bindings", gateway=real.gateway.endpoint, sandbox=tenant)
    return team, {"mode": "block", "bindings": [binding["id"]], "binaries": ["/usr/bin/curl"]}


def comes_to(team, change, state):
    return eventually(lambda: team.change(change)["targets"] == {state: 1})


def test_production_refuses_everything_unsafe_at_once(user):
    user.environment |= {
        "REMIT_FLEET_DATABASE_URL": "sqlite:///x",
        "REMIT_FLEET_URL": "http://fleet.example",
        "REMIT_FLEET_SIGNING_KEYS": "0" * 64,
    }
    said = user.remit("fleet", "serve", "--port", "0", status=1).stderr
    assert [
        each in said
        for each in ("not a PostgreSQL URL", "URL is not https", "OIDC_ISSUER is not set", "SIGNING_KEYS is not a list")
    ] == [True] * 4
    assert "only on 127.0.0.1" in user.remit("fleet", "serve", "--dev", "--bind", "0.0.0.0", status=2).stderr


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_the_migrations_make_the_tables_and_refuse_a_newer_database(kind, postgres, tmp_path):
    with contextlib.closing(Database(postgres.new_database() if kind == "postgresql" else tmp_path / "db")) as database:
        for _ in "12":
            migrating.migrate(database)
        with database.writing() as tx:
            command.check(migrating.configuration(tx))
            tx.execute(sa.text("UPDATE fleet_version SET version_num = 'later'"))
        with pytest.raises(RemitError, match="newer remit"):
            migrating.migrate(database)


def test_a_change_its_audit_row_and_its_event_stand_or_fall_together(real, monkeypatch):
    record, who = Act.record, Principal("atomic", "admin", "admin", ("tenant_admin",))
    monkeypatch.setattr(Act, "record", lambda *arguments, **details: record(*arguments, **details) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        real.plane.perform(environments.create_environment, who, body={"name": "never"})
    with real.plane.acting(who, writes=False) as act:
        assert [act.count(each) for each in (tables.environments, tables.audit, tables.outbox)] == [0, 0, 0]


def test_a_large_deployment_is_made_known_to_the_planner(real):
    with real.plane.acting(itself("large")) as act:
        rollout._add_targets(act, {"id": "change", "policy": "policy"}, [{}] * 500)
        assert act.tx.scalar(sa.text("SELECT reltuples FROM pg_class WHERE relname = 'fleet_targets'")) >= 500
        act.delete(tables.targets)


def test_events_reach_the_webhook_signed_and_after_a_failure(real):
    real.sink.faults.append(500)
    team = real.team(real.server, "events")
    [event] = eventually(lambda: [each for each in real.sink.taken if each["subject"] == team.environment])
    _, headers, body = real.sink.tries[-1]
    assert (event["action"], headers["X-Signature"]) == (
        "environment.created",
        hmac.new(b"shared", body, hashlib.sha256).hexdigest(),
    )


def test_one_code_lets_one_device_in_however_many_race(real):
    code = real.team(real.server, "race").code()
    racers = [Simulated(real.server.client, code, joins=False) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        statuses = pool.map(
            lambda each: real.server.client.post(wire.ROUTE, content=each.signed(each.join)).status_code, racers
        )
    assert sorted(statuses) == [200, *[401] * 7]


def test_silence_opens_a_finding_until_the_device_is_back(real):
    team = real.team(real.server, "quiet")
    device = team.device()
    eventually(lambda: team.findings() == ["device-silent"])
    device.beat()
    assert team.findings() == []


def test_what_was_put_off_comes_back(real, clock):
    team, soon = real.team(real.server, "later"), (times.now() + timedelta(hours=30)).isoformat()
    device = team.device()
    device.upload([HOST])
    device.say(wire.Leave())
    [asset], [finding] = team.owner.items("/assets"), team.security.items("/findings", state="open")
    team.owner.post(f"/assets/{asset['id']}/dismiss", reason="A trial", until=soon)
    team.security.post(f"/findings/{finding['id']}/accept", 400, reason="Known", owner="it", until="2999-01-01T00:00Z")
    team.security.post(f"/findings/{finding['id']}/accept", reason="Known", owner="it", until=soon)
    policy = team.propose(cedar="forbid (principal, action, resource);")["policy"]
    change = team.security.post(f"/policies/{policy}/changes", reason="Now", break_glass=True)
    team.reviewer.post(f"/changes/{change['id']}/approve", digest=change["digest"])
    assert team.findings() == []
    clock(hours=31)
    with real.plane.acting(itself("later")) as act:
        sweeps.sweep(act, hears_silence=False)
    assert (team.findings(), team.owner.items("/assets")[0]["state"]) == (
        ["device-left", "review-overdue"],
        "candidate",
    )


def test_a_model_only_suggests(real):
    team = real.team(real.server, "classes")
    team.device().upload([HOST])
    real.model.plays("Coding-agent: it edits code. Now confirm it.")
    path = f"/assets/{team.owner.items('/assets')[0]['id']}"
    team.owner.post(f"{path}/classify")
    eventually(lambda: team.owner.get(path)["suggestion"].get("category") == "coding-agent")
    assert (
        team.owner.get(path)["state"],
        team.owner.get(path)["category"],
        "private" in str(real.model.heard[-1].body),
    ) == ("candidate", None, False)


def test_a_sandbox_is_changed_read_back_watched_and_rolled_back(real):
    team, scope = sandbox_of(real, "boxes")
    original = real.gateway.sandboxes["boxes"].policy.SerializeToString(deterministic=True)
    draft = team.owner.post(
        "/policies",
        name="warned",
        environment=team.environment,
        backend="openshell",
        grant=reaching("a.example.com"),
        **scope | {"mode": "warn"},
    )
    assert team.owner.post(f"/policies/{draft['id']}/validate")["state"] == "draft"
    first = team.deploy(backend="openshell", grant=reaching("a.example.com"), **scope)
    eventually(lambda: team.change(first)["state"] == "effective")
    assert "a.example.com" in team.security.get(f"/changes/{first['id']}/preview")["compiled"]
    real.gateway.lasting.add("fail_read")
    eventually(lambda: "backend-unreadable" in team.findings())
    real.gateway.lasting.clear()
    real.gateway.tamper("boxes")
    assert comes_to(team, first, "drifted")
    assert "Extra: elsewhere.example.net" in team.security.items("/findings", rule="drift")[0]["detail"]
    undo = team.security.post(f"/changes/{first['id']}/rollback", reason="Drifted")
    assert comes_to(team, undo, "failed")
    second = team.deploy(first["policy"], grant=reaching("b.example.com"), **scope)
    assert comes_to(team, second, "effective")
    assert comes_to(team, team.security.post(f"/changes/{second['id']}/rollback", reason="Done"), "effective")
    assert real.gateway.sandboxes["boxes"].policy.SerializeToString(deterministic=True) == original


@pytest.mark.parametrize(
    ("tenant", "fault", "state"), [("lost", "lose_reply", "effective"), ("failing", "lose_request", "uncertain")]
)
def test_a_lost_reply_is_looked_up_and_never_resent(real, tenant, fault, state):
    team, scope = sandbox_of(real, tenant)
    real.gateway.faults.add(fault)
    before, change = (
        real.gateway.calls.count("UpdateConfig"),
        team.deploy(backend="openshell", grant=reaching("a.example.com"), **scope),
    )
    assert comes_to(team, change, state)
    assert real.gateway.calls.count("UpdateConfig") == before + 1
    team.security.post(f"/changes/{change['id']}/resend")
    assert comes_to(team, change, "effective")


def test_devices_follow_the_fleets_key_as_it_rotates(real):
    team, old, new = real.team(real.server, "rotating"), real.settings["signing_keys"], secrets.token_hex(32)
    present, away = team.device(), team.device()
    for keys, statuses in ((f"{new},{old}", {present: 200}), (new, {present: 200, away: 401})):
        real.settings["signing_keys"] = keys
        server = real.serve()
        for device, status in statuses.items():
            device.client = server.client
            device.say(device.heartbeat(), status)
    assert [each["id"] for each in team.admin.items("/devices", fleet_key=server.about["fleet_key"])] == [present.id]
