"""The forms that the team's story does not reach, in Chromium, on a phone, with `--dev`."""

from datetime import timedelta

from remit.core import times
from remit.discovery.assets import Asset
from tests.support.console import open_browser, open_page
from tests.support.fleet import DevFleet, furnished
from tests.support.fleet_pages import Person


def test_signing_in_answering_a_hold_giving_roles_accepting_a_risk_and_dismissing(user):
    phone = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"}
    with (
        DevFleet(user) as fleet,
        open_browser() as browser,
        open_page(browser, fleet.url, base_url=fleet.url, **phone) as page,
    ):
        (team, ids), person = furnished(fleet), Person(page)
        page.goto("/inbox")
        person.press("Sign in", subject="newcomer", tenant=team.tenant).open("Inbox", "wants to use").press(
            "Approve once"
        )
        assert team.security.get(f"/holds/{ids['hold']}")["state"] == "approved"

        person.open("Users").press("Give roles", subject="other")
        assert [(each["subject"], each["roles"]) for each in team.admin.items("/users")] == [("other", ["viewer"])]
        person.main.get_by_label("Viewer", exact=True).first.uncheck()
        person.press("Save").sees("Nobody has been given a role")

        page.goto(f"/security/{ids['finding']}")
        person.unfold("Accept the risk").main.locator("[name=until]").fill("2001-01-01")
        assert person.main.locator("[name=until]").evaluate("each => each.validity.rangeUnderflow")
        day = str(times.now().date() + timedelta(days=9))
        person.press("Accept the risk", reason="It is known", until=day).sees("Risk accepted")
        assert team.security.get(f"/findings/{ids['finding']}")["accepted_until"] == f"{day}T00:00:00Z"
        refusal = team.security.post(
            f"/findings/{ids['finding']}/accept", 400, reason="r", owner="o", until="2001-01-01"
        )
        assert refusal["error"] == "until: it is not in the coming year."

        team.device("other").upload([Asset(kind="skill", name="pdf-forms", path="/p", id="skill-1")])
        person.open("Assets", "pdf-forms").unfold("Dismiss").press("Dismiss", reason="It is not ours").sees("Dismissed")

        page.goto(f"/policies/{ids['policy']}")
        assert person.main.locator("[name=cedar]").bounding_box()["width"] > 300

        assert page.goto("/nowhere").status == 404
        person.sees("There is no such page")
        assert fleet.client.get("/nowhere").json()["code"] == "NOT_FOUND"
