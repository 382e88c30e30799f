"""The pages as a program sees them. The tables of views and actions say what there is to test."""

import contextlib
import re
from datetime import timedelta

import httpx2
import pytest

from remit.core import times
from remit.discovery.assets import Asset
from remit.fleet import wire
from remit.fleet.control.actions import every_action
from remit.fleet.control.roles import ROLES, Principal
from remit.fleet.pages.site import local
from remit.fleet.pages.views import VIEWS
from tests.support.console import words
from tests.support.fleet import furnished

MARKUP = '<img src=x onerror="alert(1)">'
NEEDS = {"/inbox": "approve", "/inbox/{hold}": "approve", "/audit": "audit", "/users": "users"}


@pytest.fixture(scope="module")
def browser(fleet):
    with contextlib.ExitStack() as stack:

        def signed_in(tenant=None, roles=()):
            client = stack.enter_context(httpx2.Client(base_url=fleet.url, headers={"Origin": fleet.url}, timeout=60))
            if tenant:
                client.post("/sign-in", data={"tenant": tenant, "subject": "visitor", "roles": list(roles)})
                client.headers["X-Remit-Key"] = re.search(r'"remit-key" content="(.*)"', client.get("/").text)[1]
            return client

        yield signed_in


@pytest.fixture(scope="module")
def world(fleet, browser):
    team, ids = furnished(fleet)
    people = {role: browser(team.tenant, [role]) for role in (*ROLES, "no-role")}
    return team, ids, people, browser("another-tenant", ROLES), browser()


def may(role, permission):
    return Principal("t", "s", "n", (role,)).may(permission)


@pytest.mark.parametrize("path", VIEWS)
def test_a_page_is_only_for_its_roles_and_its_tenant(world, path):
    _, ids, people, stranger, nobody = world
    url = path.format_map(ids)
    assert nobody.get(url).headers["location"].startswith("/sign-in")
    assert {role: each.get(url).status_code for role, each in people.items()} == {
        role: 200 if may(role, NEEDS.get(path, "read")) else 403 for role in people
    }
    answer = stranger.get(url)
    assert answer.status_code == 404 if "{" in path else not any(each in answer.text for each in ids.values())
    assert "script-src 'self'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    "action", [each for each in every_action() if each.method != "GET"], ids=lambda each: each.function.__name__
)
def test_a_form_needs_a_session_its_key_its_origin_and_a_role(world, action):
    team, ids, people, stranger, nobody = world
    url, form = f"/do/{action.function.__name__}", {name: ids[name] for name in action.objects}
    audited, allowed = team.admin.items("/audit", limit=1), [role for role in people if may(role, action.permission)]
    assert nobody.post(url, data=form).status_code == 401
    forged = ({"X-Remit-Key": ""}, {"X-Remit-Key": stranger.headers["X-Remit-Key"]}, {"Origin": "http://127.0.0.1:1"})
    assert {people[allowed[0]].post(url, data=form, headers=each).status_code for each in forged} == {403}
    assert {each.post(url, data=form).status_code for role, each in people.items() if role not in allowed} == {403}
    assert stranger.post(url, data=form).status_code == (404 if form else 400)
    assert team.admin.items("/audit", limit=1) == audited


def test_a_page_offers_only_what_the_role_may_do(world):
    _, ids, people, *_ = world
    needs = {each.function.__name__: each.permission for each in every_action()}
    for role, client in people.items():
        pages = "".join(client.get(path.format_map(ids)).text for path in VIEWS if "new-policy" not in path)
        assert [name for name in re.findall(r'action="/do/(\w+)', pages) if not may(role, needs[name])] == []
    assert "Your subject is visitor" in words(people["no-role"].get("/").text)


def test_the_dev_sign_in_is_not_for_other_sites(fleet):
    claim = {"tenant": "t", "subject": "s", "roles": []}
    for headers in ({"Host": "rebound.example"}, {"Origin": "https://other.example"}):
        assert fleet.client.post("/dev/token", json=claim, headers=headers).status_code == 403
        assert fleet.client.post("/sign-in", data=claim, headers=headers).status_code == 403
    assert fleet.client.post("/dev/token", json=claim | {"roles": ["root"]}).status_code == 400
    assert fleet.client.post("/sign-in", content=b"\xff").status_code == 400


@pytest.mark.parametrize(
    "address", ["//other.example", "/\\other.example", "https://other.example", "/\t/other.example", ""]
)
def test_nobody_is_sent_to_another_site(address):
    assert (local(address), local("/assets?q=a")) == ("/", "/assets?q=a")


def test_a_device_s_text_stays_text(team, browser):
    device, client = team.device(MARKUP), browser(team.tenant, ROLES)
    device.upload([Asset(kind="skill", name=MARKUP, path=MARKUP, id="a", details={MARKUP: [MARKUP]})])
    soon = times.now() + timedelta(hours=1)
    sent = (f'{{"command": "ls\\u202e{MARKUP[:10]}"}}', f"not JSON {MARKUP}")
    device.beat(
        holds=tuple(wire.TeamHold(n, "d", MARKUP, MARKUP, each, (MARKUP,), soon) for n, each in enumerate(sent))
    )
    paths = [
        "/devices",
        f"/devices/{device.id}",
        "/assets",
        f"/assets/{team.owner.items('/assets')[0]['id']}",
        "/inbox",
    ]
    for path in (*paths, "/audit", *(f"/inbox/{each['id']}" for each in team.reviewer.items("/holds"))):
        text = client.get(path).text
        assert ("&lt;img" in text, "<img" in text, "\u202e" in text) == (True, False, False), path


def test_forms_carry_lists_numbers_and_a_browser_s_line_ends(team, browser):
    client, device = browser(team.tenant, ROLES), team.device()

    def post(name, /, **form):
        answer = client.post(f"/do/{name}?to=/{{id}}", data=form)
        assert answer.status_code == 200, answer.text
        return answer.json()["location"][1:]

    post("create_schedule", device=device.id, folders="~/my work\r\n\r\n/srv \r\n", every_seconds="3600")
    assert team.admin.get(f"/devices/{device.id}")["schedules"][0]["folders"] == ["~/my work", "/srv"]
    policy = post(
        "create_policy",
        environment=team.environment,
        name="p",
        cedar="forbid (principal,\r\naction, resource);",
        grant="",
    )
    change = team.owner.get(
        f"/changes/{post('propose', policy=policy, reason='Why', stages='10%, 50', high_risk='true')}"
    )
    assert (change["stages"], change["is_high_risk"], "\r" in change["content"]["cedar"]) == (
        [10, 50, 100],
        True,
        False,
    )
    post("assign_roles", subject="someone", roles=["auditor", "viewer"])
    post("assign_roles", subject="someone")
    assert team.admin.items("/users") == []
    assert len(client.get("/audit/export").text.splitlines()) == len(team.admin.items("/audit")) - 1
