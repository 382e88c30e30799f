import pytest

from remit.discovery.assets import Asset
from remit.fleet import wire
from tests.support.up import eventually

NO_MAKE = 'forbid (principal, action == Action::"process.exec", resource) when { context.target like "make*" };'
NO_CARGO = NO_MAKE.replace("make", "cargo")
BLOCK = {"mode": "block", "cedar": NO_MAKE}


def reaches(team, change, state):
    return eventually(lambda: team.change(change)["state"] == state)


def test_a_change_takes_two_people_and_its_digest(fleet, team):
    both = fleet.person(team.tenant, "owner", ["security_admin"])
    change = team.propose(**BLOCK)
    path = f"/changes/{change['id']}"
    team.security.post(f"{path}/deploy", 409)
    assert "someone else" in both.post(f"{path}/approve", 409, digest=change["digest"])["error"]
    team.reviewer.post(f"{path}/approve", 409, digest="sha256:other")
    team.owner.call("PUT", f"/policies/{change['policy']}", BLOCK | {"cedar": NO_CARGO})
    team.reviewer.post(f"{path}/approve", digest=change["digest"])
    device = team.device()
    team.security.post(f"{path}/deploy")
    device.sync()
    assert device.bundle.policies[0].cedar == NO_MAKE
    assert reaches(team, change, "effective")
    assert [each["actor"] for each in team.admin.items("/audit", subject=change["id"], action="change.approved")] == [
        "reviewer"
    ]


def test_whoever_edited_the_draft_cannot_approve_it_under_anothers_name(team):
    policy = team.security.post("/policies", name="p", environment=team.environment, **BLOCK)["id"]
    team.owner.post(f"/policies/{policy}/changes", 409, reason="Unchecked")
    team.owner.post(f"/policies/{policy}/validate")
    change = team.owner.post(f"/policies/{policy}/changes", reason="For another")
    team.security.post(f"/changes/{change['id']}/approve", 409, digest=change["digest"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({}, "says nothing"),
        ({"cedar": "forbid ("}, "cedar:1"),
        ({"grant": "mode = 3"}, "not known"),
        (BLOCK | {"probe": "ls"}, "probe"),
        (BLOCK | {"bindings": ["x"]}, "not an active"),
    ],
)
def test_validation_says_what_is_wrong(team, content, words):
    policy = team.owner.post("/policies", name="p", environment=team.environment, **content)["id"]
    checked = team.owner.post(f"/policies/{policy}/validate")
    assert (checked["state"], words in " ".join(checked["problems"])) == ("draft", True), checked["problems"]


def test_a_rollout_goes_in_stages_and_stops_at_a_failed_probe(team):
    devices = [team.device(f"laptop-{number}") for number in range(4)]
    change = team.deploy(how={"stages": [25, 50]}, **BLOCK)
    assert team.security.get(f"/changes/{change['id']}/preview")["stages"] == [1, 1, 2]
    [first] = [each for each in devices if each.beat().bundle]
    first.passes = False
    first.beat()
    team.security.post(f"/changes/{change['id']}/advance", 409)
    assert (team.change(change)["targets"], team.findings()) == ({"failed": 1, "waiting": 3}, ["probe-failed"])
    first.passes, devices = True, [*devices, team.device("late")]
    first.beat()
    eventually(lambda: team.change(change)["targets"] == {"effective": 1, "sent": 1, "waiting": 2})
    team.security.post(f"/changes/{change['id']}/advance")
    for each in devices:
        each.sync()
    assert reaches(team, change, "effective")
    assert team.change(change)["targets"] == {"effective": 5}
    (newest := team.device("newest")).sync()
    assert newest.bundle.policies[0].change == change["id"]


@pytest.mark.parametrize(
    "read",
    [
        wire.ReadBack(),
        wire.ReadBack(1, "sha256:edited"),
        wire.ReadBack(problem="It cannot be read"),
        wire.ReadBack(7, "sha256:unknown"),
    ],
)
def test_drift_opens_a_finding_that_mending_does_not_close(team, read):
    device = team.device()
    change = team.deploy(**BLOCK)
    device.sync()
    assert device.beat(bundle=read).bundle
    assert (team.change(change)["targets"], device.bundle.serial >= read.serial) == ({"drifted": 1}, True)
    device.beat()
    assert (team.change(change)["targets"], team.findings()) == ({"effective": 1}, ["drift"])


def test_a_rollback_is_a_newer_bundle_and_undoing_it_takes_two_people(team):
    device = team.device()
    first = team.deploy(**BLOCK)
    second = team.deploy(first["policy"], mode="block", cedar=NO_CARGO)
    team.security.post(f"/changes/{first['id']}/rollback", 409, reason="Too old")
    undo = team.security.post(f"/changes/{second['id']}/rollback", reason="It broke builds")
    assert team.security.post(f"/changes/{second['id']}/rollback", reason="Again")["id"] == undo["id"]
    device.sync()
    assert (device.bundle.serial, device.bundle.policies[0].cedar, team.change(second)["state"]) == (
        3,
        NO_MAKE,
        "rolled_back",
    )
    assert team.security.post(f"/changes/{undo['id']}/rollback", reason="Back again")["state"] == "proposed"


def test_lowering_or_withdrawing_is_high_risk(team):
    device, policy = team.device(), team.deploy(**BLOCK)["policy"]
    team.owner.call("PUT", f"/policies/{policy}", BLOCK | {"mode": "warn"})
    team.owner.post(f"/policies/{policy}/validate")
    for how in ({}, {"withdraw": True}):
        team.owner.post(f"/policies/{policy}/changes", 409, reason="Quietly", **how)
    change = team.deploy(policy, {"withdraw": True, "high_risk": True}, **BLOCK)
    device.sync()
    assert (device.bundle.policies, reaches(team, change, "effective")) == ((), True)


def test_a_lost_reply_is_looked_up_and_a_stale_change_is_refused(team):
    device, change = team.device(), team.propose(how={"idempotency_key": "k"}, **BLOCK)
    assert (
        team.propose(change["policy"], {"idempotency_key": "k"}, **BLOCK)["id"]
        == team.owner.items("/changes", request="k")[0]["id"]
        == change["id"]
    )
    rival = team.propose(change["policy"], mode="block", cedar=NO_CARGO)
    for each in (change, rival):
        team.reviewer.post(f"/changes/{each['id']}/approve", digest=each["digest"])
    for _ in "12":
        team.security.post(f"/changes/{change['id']}/deploy")
    assert "changed since" in team.security.post(f"/changes/{rival['id']}/deploy", 409)["error"]
    device.sync()
    assert device.bundle.serial == 1


def test_break_glass_still_needs_a_second_person_and_a_review(team):
    device, policy = team.device(), team.propose(**BLOCK)["policy"]
    team.owner.post(f"/policies/{policy}/changes", 403, reason="Now", break_glass=True)
    change = team.security.post(f"/policies/{policy}/changes", reason="Now", break_glass=True, stages=[1])
    team.security.post(f"/changes/{change['id']}/approve", 409, digest=change["digest"])
    assert device.beat().bundle is None
    assert team.reviewer.post(f"/changes/{change['id']}/approve", digest=change["digest"])["review_due_at"]
    assert device.beat().bundle
    team.security.post(f"/changes/{change['id']}/review", 409, reason="Mine")
    team.reviewer.post(f"/changes/{change['id']}/review", reason="It was needed")
    assert team.admin.get("/overview")["reviews"] == 0


def test_scope_is_by_environment_and_binding(team):
    bound, other = team.device(), team.device()
    bound.upload([Asset(kind="host", name="claude-code", path="/p", id="host-1")])
    [asset] = team.owner.items("/assets")
    team.owner.post(f"/assets/{asset['id']}/confirm")
    binding = team.owner.post(f"/assets/{asset['id']}/bindings")["id"]
    change = team.propose(bindings=[binding], **BLOCK)
    team.reviewer.post(f"/changes/{change['id']}/approve", digest=change["digest"])
    team.security.post(f"/assets/{asset['id']}/quarantine", reason="Suspect")
    team.admin.call("PUT", f"/environments/{team.environment}", {"mode": "observe"})
    assert [
        words in team.security.post(f"/changes/{change['id']}/deploy", 409)["error"]
        for words in ("quarantine", "only observes")
    ] == [True] * 2
    team.security.post(f"/assets/{asset['id']}/release", reason="Cleared")
    team.admin.call("PUT", f"/environments/{team.environment}", {"mode": "enforce"})
    team.security.post(f"/changes/{change['id']}/deploy")
    assert team.owner.get(f"/assets/{asset['id']}")["facts"] == []
    bound.sync()
    assert (bound.bundle.policies[0].agents, other.beat().bundle) == (("claude-code",), None)
    assert [each["state"] for each in team.owner.get(f"/assets/{asset['id']}")["facts"]] == ["effective"]
    team.owner.post(f"/bindings/{binding}/retire", 409)
