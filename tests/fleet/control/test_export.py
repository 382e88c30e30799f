import json
from datetime import timedelta

import jsonschema
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from remit.core import times
from remit.fleet import wire

PUBLISHED = OcsfJsonSchemaEmbedded(get_ocsf_schema("1.1.0"))


def export(team, status=200, **query):
    response = team.client.get("/api/v1/export/ocsf", params=query, headers=team.admin.headers)
    assert response.status_code == status, response.text
    headers = response.headers
    events = [json.loads(line) for line in response.text.splitlines()]
    return events, headers.get("X-Remit-Export-Truncated"), headers.get("X-Remit-Export-Next")


@pytest.fixture
def troubled(team):
    """Four devices have left, and their findings are each in another state."""
    for name in "abcd":
        team.device(name).say(wire.Leave())
    _, second, third, fourth = (each["id"] for each in reversed(team.security.items("/findings")))
    team.security.post(f"/findings/{second}/acknowledge")
    team.security.post(
        f"/findings/{third}/accept", owner="o", reason="Known", until=(times.now() + timedelta(1)).isoformat()
    )
    team.security.post(f"/findings/{fourth}/resolve", reason="Sold")
    team.deploy(cedar="forbid (principal, action, resource);")
    return team


@pytest.mark.parametrize(("name", "uid"), [("api_activity", 6003), ("detection_finding", 2004)])
def test_every_event_is_valid_against_the_published_schema(troubled, name, uid):
    validator = jsonschema.Draft202012Validator(PUBLISHED.get_class_schema(name))
    events, truncated, _ = export(troubled, **{"class": name})
    assert [error.message for each in events for error in validator.iter_errors(each)] == []
    assert ({(each["class_uid"], each["category_uid"]) for each in events}, truncated) == (
        {(uid, uid // 1000)},
        "false",
    )
    assert not validator.is_valid(events[0] | {"category_uid": 2000})


def test_pages_skip_and_repeat_nothing_and_each_is_audited(troubled):
    trail, seen, flags, after = troubled.admin.items("/audit", limit=500), [], [], {}
    while flags[-1:] != ["false"]:
        events, truncated, cursor = export(troubled, limit=7, **after)
        seen, flags, after = seen + events, [*flags, truncated], {"after": cursor}
    assert [each["metadata"]["uid"] for each in seen[: len(trail)]] == [str(each["id"]) for each in reversed(trail)]
    assert [each["api"]["operation"] for each in seen[len(trail) :]] == ["audit.exported"] * (len(flags) - 1)
    assert len(flags) > 2


def test_a_kept_cursor_brings_only_the_findings_that_changed(troubled):
    events, _, cursor = export(troubled, **{"class": "detection_finding"})
    assert [each["status_id"] for each in events] == [1, 2, 3, 4]
    assert export(troubled, after=cursor, **{"class": "detection_finding"}) == ([], "false", cursor)
    troubled.security.post(f"/findings/{events[0]['finding_info']['uid']}/resolve", reason="Found")
    [changed], _, _ = export(troubled, after=cursor, **{"class": "detection_finding"})
    assert (changed["finding_info"]["uid"], changed["status_id"]) == (events[0]["finding_info"]["uid"], 4)
    assert export(troubled, since="2999-01-01")[0] == []
    export(troubled, 400, limit=2001)
