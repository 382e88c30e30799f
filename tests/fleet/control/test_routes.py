"""Made from the table of actions, so a new route is tested without anyone remembering to."""

import subprocess
import sys
from pathlib import Path

import pytest

from remit.fleet.control.actions import every_action
from remit.fleet.control.roles import ROLES, Principal
from tests.support.fleet import furnished

each_action = pytest.mark.parametrize("action", every_action(), ids=lambda each: each.function.__name__)


@pytest.fixture(scope="module")
def world(fleet):
    team, ids = furnished(fleet)
    people = {role: fleet.person(team.tenant, role, [role]) for role in ROLES}
    people["none"] = fleet.person(team.tenant, "nobody", [])
    return team, ids, people, fleet.person("another-tenant", "security", list(ROLES))


def test_the_table_is_every_route(fleet):
    paths = fleet.client.get("/openapi.json").json()["paths"]
    served = {
        (method.upper(), path) for path, methods in paths.items() for method in methods if path.startswith("/api/")
    }
    assert served == {(each.method, f"/api/v1{each.path}") for each in every_action()}


@each_action
def test_it_refuses_anonymous_callers_wrong_roles_and_other_tenants(fleet, world, action):
    team, ids, people, stranger = world
    url, audited = f"/api/v1{action.path.format_map(ids)}", team.admin.items("/audit", limit=1)

    def ask(headers):
        return fleet.client.request(action.method, url, headers=headers)

    assert [
        ask(each).status_code
        for each in ({}, {"Authorization": "Bearer x"}, {"Authorization": stranger.headers["Authorization"][:-4]})
    ] == [401] * 3
    wrong = [person for role, person in people.items() if not Principal("t", "s", "n", (role,)).may(action.permission)]
    assert {ask(each.headers).status_code for each in wrong} == {403}
    answer = ask(stranger.headers)
    assert answer.status_code == 404 if action.objects else not any(each in answer.text for each in ids.values())
    assert team.admin.items("/audit", limit=1) == audited


def test_a_tenant_cannot_be_named_or_reached_through_a_body_or_a_query(world):
    team, ids, _, stranger = world
    stranger.get("/assets", 400, tenant=team.tenant)
    stranger.post("/environments", 400, name="mine", tenant=team.tenant)
    stranger.post("/policies", 404, name="mine", environment=ids["environment"])
    assert stranger.items("/assets", device=ids["device"]) == stranger.items("/audit", subject=ids["change"]) == []
    own = stranger.post("/environments", name="mine")["id"]
    policy = stranger.post(
        "/policies",
        name="mine",
        environment=own,
        bindings=[ids["binding"]],
        cedar="forbid (principal, action, resource);",
    )
    assert stranger.post(f"/policies/{policy['id']}/validate")["state"] == "draft"


def test_roles_can_be_given_but_not_to_oneself(fleet, team):
    newcomer = fleet.person(team.tenant, "newcomer", [])
    newcomer.get("/assets", 403)
    team.admin.call("PUT", "/users", {"subject": "admin", "roles": ["security_admin"]}, 409)
    team.admin.call("PUT", "/users", {"subject": "newcomer", "roles": ["viewer"]})
    assert newcomer.get("/me")["permissions"] == ["read"]


def test_paging_skips_nothing(team):
    names = {team.admin.post("/environments", name=str(number))["name"] for number in range(6)} | {"laptops"}
    seen, after = [], {}
    while after is not None:
        page = team.admin.get("/environments", limit=3, **after)
        seen, after = seen + [each["name"] for each in page["items"]], page["next"] and {"after": page["next"]}
    assert sorted(seen) == sorted(names)


def test_schemathesis_finds_no_server_error(fleet, tmp_path):
    team, ids = furnished(fleet)
    settings = (
        "".join(f'[dictionaries.{name}]\nvalues = ["{value}"]\n' for name, value in ids.items()) + "[parameters]\n"
    )
    (tmp_path / "schemathesis.toml").write_text(
        settings + "".join(f'"path.{name}" = {{ dictionary = "{name}", probability = 0.9 }}\n' for name in ids)
    )
    header = "Authorization: " + fleet.person(team.tenant, "owner", list(ROLES)).headers["Authorization"]
    options = [
        "--header",
        header,
        "--checks",
        "not_a_server_error",
        "--max-examples",
        "10",
        "--seed",
        "1",
        "--no-color",
        "--phases",
        "coverage,fuzzing",
    ]
    ran = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), "run", f"{fleet.url}/openapi.json", *options],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        timeout=600,
    )
    assert ran.returncode == 0, ran.stdout[-6000:] + ran.stderr
