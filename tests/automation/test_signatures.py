import contextlib
import hashlib
import hmac
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from slack_sdk.signature import SignatureVerifier
from stripe import WebhookSignature

from remit.automation.signatures import verify
from remit.core.errors import ForgedError, RemitError

SECRET = "a secret for tests"
BODY = '{"id": "evt_1", "event_id": "Ev1", "note": "é"}'
PROVIDERS = ("github", "stripe", "slack", "custom")
NAMES = ("x-hub-signature-256", "stripe-signature", "x-slack-signature", "x-slack-request-timestamp", "x-signature")


def signed(provider, body=BODY, secret=SECRET, age=0):
    stamp, plain = int(time.time()) - age, hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
    if provider == "stripe":
        return {"stripe-signature": WebhookSignature.generate_signature_header(body, secret, stamp)}
    if provider == "slack":
        signature = SignatureVerifier(secret).generate_signature(timestamp=str(stamp), body=body)
        return {"x-slack-signature": signature, "x-slack-request-timestamp": str(stamp)}
    return {"x-hub-signature-256": f"sha256={plain}"} if provider == "github" else {"x-signature": plain}


def test_githubs_published_example():
    headers = {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    for delivery in "12":
        found = verify(
            "github", "It's a Secret to Everybody", headers | {"x-github-delivery": delivery}, b"Hello, World!"
        )
        assert found == hashlib.sha256(b"Hello, World!").hexdigest()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_only_the_signed_body_passes_and_only_with_the_secret(provider):
    assert verify(provider, SECRET, signed(provider), BODY.encode())
    others = [signed(each) for each in PROVIDERS if each != provider]
    for headers in [{}, signed(provider, BODY + " "), signed(provider, secret="another"), *others]:
        with pytest.raises(ForgedError):
            verify(provider, SECRET, headers, BODY.encode())


@pytest.mark.parametrize(("provider", "expected"), [("stripe", "evt_1"), ("slack", "Ev1")])
def test_a_redelivery_has_the_same_id_and_a_replay_is_refused(provider, expected):
    for age, body in [(-290, BODY), (290, BODY.replace("é", "again"))]:
        assert verify(provider, SECRET, signed(provider, body, age=age), body.encode()) == expected
    for age in (-310, 310):
        with pytest.raises(ForgedError, match="300 seconds"):
            verify(provider, SECRET, signed(provider, age=age), BODY.encode())


def test_stripe_signs_with_each_secret_while_one_is_rolled():
    stamp = int(time.time())
    old, new = (WebhookSignature.generate_signature_header(BODY, each, stamp) for each in ("old", SECRET))
    header = f"{old},{new.partition(',')[2]},v0=00"
    assert WebhookSignature.verify_header(BODY, header, SECRET, 300)
    assert verify("stripe", SECRET, {"stripe-signature": header}, BODY.encode()) == "evt_1"
    with pytest.raises(ForgedError):
        verify("stripe", SECRET, {"stripe-signature": new.replace("v1=", "v0=")}, BODY.encode())


def test_a_new_time_does_not_freshen_an_old_signature():
    old, now = signed("stripe", age=1000)["stripe-signature"], int(time.time())
    for header in (f"t={now},{old}", f"{old},t={now}"):
        with pytest.raises(ForgedError):
            verify("stripe", SECRET, {"stripe-signature": header}, BODY.encode())


@pytest.mark.parametrize("body", ["a=1", "[]", '{"id": 1}', json.dumps({"id": "x" * 200}), '{"a":' * 50_000], ids=len)
def test_a_body_with_no_usable_id_is_named_by_its_digest(body):
    assert verify("stripe", SECRET, signed("stripe", body), body.encode()) == hashlib.sha256(body.encode()).hexdigest()


def test_an_empty_secret_and_an_unknown_provider_pass_nothing():
    with pytest.raises(ForgedError):
        verify("custom", "", signed("custom", secret=""), BODY.encode())
    with pytest.raises(RemitError, match="no webhook provider"):
        verify("gitlab", SECRET, signed("custom"), BODY.encode())


PIECES = st.sampled_from(["t=", "v1=", "v0=", "sha256=", ",", "9" * 5000, "\ud800", "²"]) | st.text(max_size=5)


@given(st.sampled_from(PROVIDERS), st.dictionaries(st.sampled_from(NAMES), st.lists(PIECES).map("".join)), st.binary())
def test_garbage_is_forged_and_never_another_error(provider, headers, body):
    with contextlib.suppress(ForgedError):
        pytest.fail(f"passed as {verify(provider, SECRET, headers, body)}")
