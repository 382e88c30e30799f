"""Which tokens name a person, as the provider's keys rotate."""

import asyncio
import base64
import dataclasses
import time

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from remit.automation.sending import NotNowError
from remit.core.errors import ForgedError, RemitError
from remit.fleet.control.identity import Identity
from remit.fleet.control.roles import Principal
from remit.fleet.control.settings import Settings

ISSUER = "https://id.example"
SETTINGS = Settings(is_dev=False, url="https://fleet.example", seeds=(bytes(range(32)),), issuer=ISSUER, client_id="fleet", audience="fleet")  # fmt: skip
KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


class Provider:
    """In memory. A key's id is its algorithm."""

    def __init__(self, **settings):
        self.keys, self.fetches, self.is_down = [published("RS256")], 0, False
        self.identity = Identity(dataclasses.replace(SETTINGS, **settings))
        self.identity.client._transport, self.identity.client._mounts = httpx2.MockTransport(self._answer), {}

    def who(self, token):
        return asyncio.run(self.identity.principal(token))

    def _answer(self, request):
        if self.is_down:
            return httpx2.Response(502)
        self.fetches += request.url.path == "/keys"
        return httpx2.Response(200, json={"jwks_uri": f"{ISSUER}/keys", "keys": self.keys})


def published(algorithm, key=None):
    public = (key or KEYS[algorithm]).public_key()
    return jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True) | {"kid": algorithm}


def token(algorithm="RS256", key=None, kid=None, **claims):
    usual = {"iss": ISSUER, "aud": "fleet", "exp": time.time() + 600, "sub": "u1", "tenant_id": "blue"}
    given = {name: value for name, value in (usual | claims).items() if value is not None}
    return jwt.encode(given, key or KEYS.get(algorithm), algorithm, {"kid": kid or algorithm})


@pytest.mark.parametrize("algorithm", KEYS)
def test_a_token_names_a_person_with_only_known_roles(algorithm):
    provider = Provider()
    provider.keys = [published(algorithm)]
    found = provider.who(token(algorithm, name="The reviewer", roles=["root", "reviewer", 7, {}]))
    assert found == Principal("blue", "u1", "The reviewer", ("reviewer",))


def test_only_the_configured_claims_count():
    provider = Provider(tenant_claim="https://id.example/org", roles_claim="realm_access.roles")
    claims = {"https://id.example/org": "green", "realm_access": {"roles": "auditor"}, "roles": ["tenant_admin"]}
    assert provider.who(token(name="\x1b[2J", **claims)) == Principal("green", "u1", "u1", ("auditor",))


@pytest.mark.parametrize("claims", [
    {"iss": "https://other.example"}, {"iss": None}, {"aud": "other"}, {"aud": None}, {"exp": 1}, {"exp": None},
    {"tenant_id": None}, {"tenant_id": ""}, {"tenant_id": ["blue"]}, {"tenant_id": "a\x00"}, {"tenant_id": "a" * 256},
    {"sub": None}, {"sub": "a\n"}, {"sub": "\ud800"},
])  # fmt: skip
def test_a_token_with_a_wrong_claim_is_refused(claims):
    with pytest.raises(ForgedError):
        Provider().who(token(**claims))


@pytest.mark.filterwarnings("ignore:.*key.*:UserWarning")
def test_only_a_strong_published_public_key_signs():
    provider, secret, weak = Provider(), b"s" * 32, rsa.generate_private_key(65537, 1024)
    provider.keys += [{"kid": "HS256", "kty": "oct", "alg": "HS256", "k": base64.urlsafe_b64encode(secret).decode()}]
    provider.keys += [published("RS384", weak) | {"alg": "RS384"}, published("ES256") | {"use": "enc"}]
    forged = [token("HS256", secret), token("HS256", secret, "RS256"), token("none", kid="RS256"), token(key=weak)]
    for each in [*forged, token("RS384", weak), token("ES256"), "", "a.b.c", "é"]:
        with pytest.raises(ForgedError):
            provider.who(each)


def test_keys_rotate_and_unknown_ones_cost_few_downloads(clock):
    provider = Provider()
    provider.who(token())
    provider.keys.append(published("ES256"))
    for _ in range(5):
        with pytest.raises(ForgedError):
            provider.who(token("ES256"))
    assert provider.fetches == 1
    clock(seconds=11)
    assert provider.who(token("ES256")).subject == "u1"
    del provider.keys[0]
    clock(minutes=6)
    with pytest.raises(ForgedError):
        provider.who(token())


def test_known_keys_outlast_an_outage_for_an_hour(clock):
    provider = Provider()
    provider.who(token())
    provider.is_down = True
    clock(minutes=30)
    assert provider.who(token()).tenant == "blue"
    clock(minutes=31)
    with pytest.raises(NotNowError):
        provider.who(token())


def test_dev_tokens_work_only_in_dev_and_nothing_else_does():
    dev, production, person = Provider(is_dev=True), Provider(), Principal("blue", "u1", "The viewer", ("viewer",))
    made = dev.identity.dev_token(person)
    assert dev.who(made) == person
    for provider, each in ((production, made), (dev, token()), (Provider(is_dev=True, seeds=(b"x" * 32,)), made)):
        with pytest.raises(ForgedError):
            provider.who(each)
    with pytest.raises(RemitError, match="Only --dev"):
        production.identity.dev_token(person)
