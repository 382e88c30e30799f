import contextlib
import json
import time

import pytest

from remit.core.signing import Domain, Signer
from tests.support.postgres import free_port
from tests.support.studio import Studio, script
from tests.support.up import Up, eventually
from tests.support.user import User

STRANGER, KNOWN = Signer(b"1" * 32), Signer(b"2" * 32)


def sending(to, message="hello"):
    return script([["send_message", {"to": to, "message": message}]])


@pytest.fixture(scope="module")
def pair(place, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        far, port = Studio(stack.enter_context(User(tmp_path_factory.mktemp("far"))), place.model), free_port()
        keys = [each.user.remit("keys", "identity").stdout.strip() for each in (place, far)]
        place.configure(
            f'[peers.far]\npublic_key = "{keys[1]}"\nurl = "http://127.0.0.1:{port}"\nagents = ["assistant", "private"]'
        )
        place.agent("neighbour")
        far.configure(
            "".join(
                f'[peers.{name}]\npublic_key = "{key}"\naccepts = ["assistant"]\n'
                for name, key in (("near", keys[0]), ("known", KNOWN.public_key))
            )
        )
        far.agent("private")
        yield stack.enter_context(Up(place.user)), stack.enter_context(Up(far.user, ports=(port, 0))), keys[1]


def test_a_message_starts_a_job_on_another_instance_as_an_outsiders_text(pair):
    near, far, _ = pair
    assert near.job(near.execute(input=sending("assistant@far")))["result"]["calls"][0]["status"] == "ran"
    [job] = far.get("/jobs")
    result = far.job(job["id"])["result"]
    assert (result["answer"], result["outsider"]) == (
        "Heard: A message from the agent assistant@near:\n\nhello",
        "a message from assistant@near",
    )


def test_an_outsider_cannot_have_a_message_sent_away(pair):
    job = pair[0].job(pair[0].execute(input=sending("assistant@far"), untrusted=True), "parked")
    pair[0].post(f"/jobs/{job['id']}/cancel")
    assert [each["tool"] for each in job["holds"]] == ["send_message"]


def test_each_side_says_who_may_be_written_to(pair):
    near = pair[0]
    calls = [near.job(near.execute(input=sending(to)))["result"]["calls"][0] for to in ("private@far", "anyone@far")]
    assert [each["status"] for each in calls] == ["failed", "refused"]


def test_messages_within_an_instance_keep_their_label_and_cannot_go_round_for_ever(pair):
    near, task = pair[0], "the end"
    for hop in range(6, 0, -1):
        task = sending("neighbour" if hop % 2 else "assistant", task)
    near.execute(input=task, label="confidential")
    eventually(lambda: not near.get("/metrics")["jobs"])
    jobs = [each for each in near.get("/jobs") if each["trigger"] == "message"]
    assert [(each["result"]["label"], each["result"]["calls"][0]["status"]) for each in jobs] == [
        ("confidential", "refused"),
        *[("confidential", "ran")] * 3,
    ]


def test_only_a_fresh_message_that_a_peer_signed_for_us_is_taken_and_only_once(pair):
    _, far, audience = pair

    def post(signer=KNOWN, edit=lambda text: text, **changes):
        fields = {
            "format": "remit-peer-message/1",
            "id": "1",
            "sent": time.time(),
            "audience": audience,
            "sender": "a",
            "recipient": "assistant",
            "sensitivity": "public",
            "hops": 1,
            "content": "hi",
        }
        text = json.dumps(fields | changes)
        signed = {
            "public_key": signer.public_key,
            "signature": signer.sign(Domain.MESSAGE, text.encode()),
            "message": edit(text),
        }
        return far.api.post("/peer-messages", json=signed).status_code

    before = len(far.get("/jobs"))
    assert [
        post(STRANGER),
        post(edit=lambda text: text.replace("hi", "ho")),
        post(sent=1),
        post(audience=KNOWN.public_key),
    ] == [401] * 4
    assert (post(), post(), len(far.get("/jobs")) - before) == (200, 200, 1)
