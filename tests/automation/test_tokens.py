import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from hypothesis import given
from hypothesis import strategies as st
from jwt.utils import base64url_encode

from remit.automation.tokens import JwtCheck, key_id
from remit.core.errors import ForgedError, RemitError

KEYS = {"ES256": ec.generate_private_key(ec.SECP256R1()), "EdDSA": ed25519.Ed25519PrivateKey.generate()}


def pem(key):
    return (
        key.public_key()
        .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        .decode()
    )


def token(algorithm, key=None, **changes):
    claims = {"sub": "ci", "aud": "remit", "iss": "idp", "exp": time.time() + 600} | changes
    payload = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
    return jwt.api_jws.encode(payload, key or KEYS.get(algorithm), algorithm)


@pytest.mark.parametrize("algorithm", KEYS)
def test_the_key_decides_the_algorithm(algorithm):
    check = JwtCheck(pem(KEYS[algorithm]), "remit")
    assert (check.subject(token(algorithm)), check.subject(token(algorithm, sub=None))) == ("ci", "")
    strangers = [token("HS256", "k" * 32), token("none"), token("EdDSA", ed25519.Ed25519PrivateKey.generate())]
    for forged in [*strangers, *(token(each) for each in KEYS if each != algorithm)]:
        with pytest.raises(ForgedError):
            check.subject(forged)


@pytest.mark.parametrize(
    "changes",
    [
        *({"exp": each} for each in (None, 1, [], "soon", float("inf"), float("nan"))),
        *({name: each} for name in ("aud", "iss") for each in (None, "other", "", {})),
        {"nbf": 2**40},
        {"sub": 1},
        {"padding": "x" * 20_000},
    ],
)
def test_each_claim_is_checked(changes):
    check = JwtCheck(pem(KEYS["EdDSA"]), "remit", "idp")
    assert check.subject(token("EdDSA")) == "ci"
    with pytest.raises(ForgedError):
        check.subject(token("EdDSA", **changes))


@pytest.mark.parametrize(
    ("key", "audience"),
    [
        ("", "remit"),
        ("\ud800", "remit"),
        (pem(ec.generate_private_key(ec.SECP384R1())), "remit"),
        (pem(KEYS["EdDSA"]), ""),
    ],
    ids=range(4),
)
def test_a_bad_setting_has_a_remedy(key, audience):
    with pytest.raises(RemitError) as caught:
        JwtCheck(key, audience)
    assert caught.type is RemitError
    assert caught.value.remedy


VALUES = st.sampled_from(["EdDSA", None, 1, [], [[]], {}, False, ["b64"]])
HEADERS = st.dictionaries(st.sampled_from(["alg", "kid", "crit", "b64", "typ"]), VALUES).map(json.dumps) | st.just(
    "[" * 9000
)


@given(st.text(st.characters()) | HEADERS.map(lambda each: base64url_encode(each.encode()).decode() + ".e30.AAAA"))
def test_garbage_is_forged_and_never_another_error(text):
    check = JwtCheck(pem(KEYS["EdDSA"]), "remit")
    with pytest.raises(ForgedError):
        check.subject(text)
    with pytest.raises(ForgedError):
        check.subject(key_id(text))
