from datetime import timedelta

import pytest

from remit.core import times
from remit.core.signing import Domain, Signer
from remit.discovery.assets import Asset, Fact, Finding
from remit.fleet import wire
from tests.support.fleet import Simulated

HOST = Asset(
    kind="host",
    name="claude-code",
    path="/home/user/.claude",
    id="host-1",
    facts=[Fact("effective", "anything", "its own word")],
)


def skill(digest="1", *findings):
    return Asset(
        kind="skill",
        name="<b>\x00\x1b[2J",
        path="/s",
        id="skill-1",
        details={"digest": digest},
        findings=list(findings),
    )


def test_a_code_works_once_and_a_preview_uses_nothing(team):
    code = team.code()
    first, second = (Simulated(team.client, code, joins=False) for _ in "12")
    preview = second.say(wire.Join(code=code, name="n", system="s", version="1", is_preview=True))
    assert (preview.device, preview.tenant, preview.environment) == ("", team.tenant, "laptops")
    assert first.say(first.join).device == first.say(first.join).device
    assert "has been used" in second.say(second.join, 401)["error"]
    assert len(team.admin.items("/devices")) == 1
    assert code.partition(".")[0] not in str(team.admin.items("/audit"))


def test_only_a_fresh_request_signed_with_the_devices_own_key_is_heard(team):
    device, other = team.device(), team.device()
    sent = device.signed(device.heartbeat())
    assert [
        team.client.post(wire.ROUTE, content=each).status_code
        for each in (sent.replace(b'\\"1\\"', b'\\"2\\"'), sent, sent, b"[")
    ] == [401, 200, 401, 401]
    for changes in ({"device": other.id}, {"sent": device.sent + 10**6}, {"sent": 10**18}, {"fleet_key": ""}):
        device.say(device.heartbeat(), 401, **changes)


def test_rotation_and_revocation(team):
    device, new = team.device(), Signer(b"n" * 32)
    team.admin.post(f"/devices/{device.id}/rotate")
    assert device.beat().rotate
    device.say(wire.Rotate(new.public_key, device.signer.sign(Domain.DEVICE_KEY, device.id.encode())), 401)
    device.say(wire.Rotate(new.public_key, new.sign(Domain.DEVICE_KEY, device.id.encode())))
    device.say(device.heartbeat(), 401)
    device.signer = new
    assert not device.beat().rotate
    team.admin.post(f"/devices/{device.id}/revoke", reason="It was lost")
    assert "revoked" in device.say(device.heartbeat(), 401)["error"]


def test_unprotecting_and_leaving_open_findings(team):
    device = team.device()
    device.beat()
    device.beat(hosts=())
    assert team.findings() == ["unprotected"]
    device.beat()
    device.say(wire.Leave())
    assert team.findings() == ["device-left"]


@pytest.mark.parametrize(("ledger", "found"), [
    (wire.Checkpoint("chain", 12, "h", 10, "hash-10"), []),
    (wire.Checkpoint("chain", 12, "h", 10, None), []),
    (wire.Checkpoint("chain", 9, "hash-9", 5, "hash-5"), ["ledger-rolled-back"]),
    (wire.Checkpoint("chain", 10, "other", 5, "hash-5"), ["ledger-rolled-back"]),
    (wire.Checkpoint("chain", 50, "h", 10, "other"), ["ledger-rolled-back"]),
    (wire.Checkpoint("another", 50, "h", 10, "hash-10"), ["ledger-rolled-back"]),
    (wire.Checkpoint("chain", 50, "h", 5, "hash-5"), ["ledger-unproven"]),
    (None, ["ledger-unreadable"]),
])  # fmt: skip
def test_a_ledger_must_grow_from_its_last_checkpoint(team, ledger, found):
    device = team.device()
    assert device.beat(receipts=10).witnessed == 10
    for _ in range(7):
        device.beat(ledger=ledger)
    assert team.findings() == found


def test_an_upload_needs_a_task_or_a_confirmed_schedule(team):
    device = team.device()
    task = device.beat().tasks[0].id
    device.upload([HOST], task)
    device.upload([], task, 409)
    made = team.admin.post(f"/devices/{device.id}/schedules", every_seconds=3600, folders=["~/work"])
    [offer] = device.beat().schedules
    device.beat(confirmed=("sha256:another",))
    device.upload([], offer.id, 409)
    device.beat(confirmed=(offer.digest,))
    device.upload([HOST, skill()], offer.id)
    team.admin.post(f"/schedules/{made['id']}/retire")
    assert device.beat(confirmed=(offer.digest,)).schedules == ()
    device.upload([], offer.id, 409)
    assert len(team.owner.items("/assets")) == 2


def test_the_inventory_follows_uploads_and_people(team):
    def rescan(*assets):
        team.security.post(f"/devices/{device.id}/scan")
        device.upload(assets)
        return {each["kind"]: (each["state"], each["is_present"]) for each in team.owner.items("/assets")}

    device = team.device()
    device.upload([HOST, skill("1", Finding("f-1", "leak", "high", "It leaks", "", accepted=True))])
    [host], [found] = team.owner.items("/assets", kind="host"), team.owner.items("/assets", q="<B>")
    assert (found["name"], team.findings()) == ("<b>\\x00\\x1b[2J", ["discovered.leak"])
    assert [each["state"] for each in team.owner.get(f"/assets/{host['id']}")["facts"]] == ["declared"]
    team.owner.post(f"/devices/{device.id}/scan", 403)
    team.owner.post(f"/assets/{found['id']}/bindings", 409, agent="a")
    assert team.owner.post(f"/assets/{found['id']}/confirm")["owner"] == "owner"
    assert rescan(HOST, skill("1")) == {"host": ("candidate", True), "skill": ("confirmed", True)}
    assert (rescan(skill("2")), team.findings()) == ({"skill": ("needs_review", True)}, [])
    assert rescan() == {"skill": ("needs_review", False)}


def test_quarantine_reaches_the_device(team):
    device = team.device()
    device.upload([HOST])
    [host] = team.owner.items("/assets")
    team.security.post(f"/assets/{host['id']}/quarantine", reason="It leaks")
    device.sync()
    assert [each.name for each in device.bundle.quarantined] == ["claude-code"]
    team.admin.post(f"/assets/{host['id']}/release", reason="Mended")
    device.sync()
    assert (device.bundle.quarantined, device.bundle.serial, team.findings()) == ((), 2, [])


def test_a_hold_is_approved_by_digest_whole_and_not_by_its_owner(team):
    device, later = team.device(owner="security"), times.now() + timedelta(minutes=5)
    holds = tuple(
        wire.TeamHold(
            number, f"sha256:{number}", "claude-code", "Bash", '{"command": "private"}', ("Why",), later, number == 1
        )
        for number in (1, 2)
    )
    assert device.beat(holds=holds).answers == ()
    masked, whole = team.reviewer.items("/holds")
    assert team.reviewer.get(f"/holds/{whole['id']}")["arguments"] == '{"command": "private"}'
    for who, hold, digest in (
        (team.security, whole, "sha256:1"),
        (team.reviewer, whole, "sha256:2"),
        (team.reviewer, masked, "sha256:2"),
    ):
        who.post(f"/holds/{hold['id']}/approve", 409, digest=digest)
    team.reviewer.post(f"/holds/{whole['id']}/approve", digest="sha256:1")
    assert device.beat(holds=holds).answers == (wire.HoldAnswer(1, "sha256:1", True),)
    device.beat()
    team.reviewer.get(f"/holds/{whole['id']}", 404)
    assert "private" not in str(team.admin.items("/audit"))
