import contextlib
import http.server
import json
import socket
import ssl
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import agentpin
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hypothesis import given
from hypothesis import strategies as st

from remit.agents.identity import fetching, publishing
from remit.agents.identity.credentials import Identities, is_signed_by
from remit.agents.identity.settings import AgentPinSettings
from remit.authority.records import Pin
from remit.core import limits
from remit.core.addresses import is_public
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate import upkeep

SETTINGS = AgentPinSettings("own.test", trusted=("partner.test", "maker.test"))
DISCOVERY, REVOCATIONS = "/.well-known/agent-identity.json", "/.well-known/agent-identity-revocations.json"
READ = [agentpin.Capability("read:docs")]


class Domain:
    """Another party, which uses only the library."""

    def __init__(self, name):
        self.name, self.urn = name, f"urn:agentpin:{name}:scout"
        self.private, public = agentpin.generate_key_pair()
        self.agent = {"agent_id": self.urn, "name": "scout", "capabilities": ["read:*"], "status": "active"}
        self.key = agentpin.pem_to_jwk(public, "k1")
        self.discovery = agentpin.build_discovery_document(name, "both", [self.key], [self.agent], 3, "")
        self.revocations = agentpin.build_revocation_document(name)

    def save(self, root):
        (root / ".well-known").mkdir(exist_ok=True)
        (root / f".well-known/{self.name}.json").write_text(json.dumps(self.discovery))
        (root / f".well-known/{self.name}.revocations.json").write_text(json.dumps(self.revocations))
        return self

    def token(self, header=None, **changes):
        issued = agentpin.issue_credential(self.private, "k1", self.name, self.urn, None, READ, None, None, 86_400)
        first, claims, _ = agentpin.decode_jwt_unverified(issued)
        return agentpin.encode_jwt(first | (header or {}), claims | changes, self.private)

    def attest(self, other, capabilities=READ):
        return agentpin.create_attestation(
            self.private, "k1", self.name, "maker", self.urn, other.name, other.urn, capabilities
        )


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The port of each name. No name is really looked up, and all lead to loopback."""
    ports, real = {}, socket.getaddrinfo

    def look_up(host, port, *more, **options):
        if host != "127.0.0.1" and host not in ports:
            raise socket.gaierror("no such name")
        return real("127.0.0.1", ports.get(host, port), *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return ports


@pytest.fixture
def home(tmp_path):
    upkeep.set_up(made := Home(tmp_path / "state"))
    return made


@pytest.fixture
def ours(home, tmp_path):
    publishing.publish(home, tmp_path, SETTINGS, {"writer": ("read", "write:drafts")})
    return Identities(home, tmp_path, SETTINGS)


@pytest.fixture
def partner(tmp_path):
    return Domain("partner.test").save(tmp_path)


@pytest.fixture
def site(tmp_path, monkeypatch, names):
    """partner.test over TLS. A page is a document, or a status."""
    owner, key, now = Domain("partner.test"), ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    made = SimpleNamespace(
        owner=owner, pages={DISCOVERY: owner.discovery, REVOCATIONS: owner.revocations}, asked=[], pause=0
    )
    name = x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(owner.name)]), False).sign(
        key, hashes.SHA256()
    )
    (pem := tmp_path / "site.pem").write_bytes(
        certificate.public_bytes(Encoding.PEM) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    monkeypatch.setattr(fetching, "is_public", lambda address: address == "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            made.asked.append(self.headers["host"] + self.path)
            page = made.pages[self.path]
            with contextlib.suppress(OSError):
                self.send_response(page if isinstance(page, int) else 200)
                self.send_header("location", REVOCATIONS)
                self.send_header("content-length", len(body := json.dumps(page).encode()))
                for _ in range(made.pause):
                    self.send_header("padding", "x")
                    self.flush_headers()
                    time.sleep(0.1)
                self.end_headers()
                self.wfile.write(body)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        names.update(dict.fromkeys(("partner.test", "maker.test", "other.test"), server.server_port))
        yield made
        server.shutdown()


def refuses(identities, token, problem, audience=None):
    with pytest.raises(RemitError, match=problem):
        identities.verify(token, audience)


def pins(home):
    return [each.server for each in upkeep.read_authority(home).standing(Pin)]


def test_ours_verifies_here_and_with_the_library(ours, tmp_path):
    token = ours.credential("writer", ["read", "write:drafts"], "editor")
    identity = ours.verify(token, "editor")
    assert (identity.urn, identity.domain, identity.name) == ("urn:agentpin:own.test:writer", "own.test", "writer")
    assert identity.capabilities == ("use:read", "write:drafts")
    documents = (
        json.loads((tmp_path / f".well-known/own.test.{end}").read_text()) for end in ("json", "revocations.json")
    )
    assert agentpin.verify_credential_offline(token, *documents, agentpin.KeyPinStore(), "editor").valid


def test_a_message_is_signed_apart_from_credentials(ours, partner):
    token = ours.credential("writer", [])
    identity, signature = ours.verify(token), ours.sign(b"hello")
    assert is_signed_by(identity, b"hello", signature)
    assert not any(is_signed_by(identity, *each) for each in [(b"hullo", signature), (b"hello", "é"), (b"hello", "")])
    assert not is_signed_by(ours.verify(partner.token()), b"hello", signature)
    assert not agentpin.verify_signature(identity.public_key, b"hello", signature)


def test_issuing_needs_a_domain_and_a_sound_key(home, tmp_path):
    for settings in (AgentPinSettings(), SETTINGS):
        with pytest.raises(RemitError, match="remit agentpin init"):
            Identities(home, tmp_path, settings).credential("writer", [])
    home.agentpin_key.write_bytes(b"\xff")
    with pytest.raises(RemitError, match="not a P-256 key"):
        Identities(home, tmp_path, SETTINGS).sign(b"")


@pytest.mark.parametrize("domain", ["../x", "a.test:8443", "https://a.test", "A.test", "a.test\n", "a." * 60 + "a"])
def test_settings_take_only_domains(domain):
    with pytest.raises(ValueError, match="not a domain"):
        AgentPinSettings(trusted=(domain,))


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"header": {"alg": "none"}}, "not an AgentPin credential"),
        ({"header": {"typ": "JWT"}}, "not an AgentPin credential"),
        ({"header": {"kid": "k2"}}, "not published"),
        ({"iat": 1, "exp": 2}, "has expired"),
        ({"nbf": 10**400}, "not valid yet|not an AgentPin credential"),
        ({"iat": 2**40}, "not valid yet"),
        ({"exp": 2**40}, "24 hours"),
        ({"iss": "../partner.test"}, "not trusted"),
        ({"sub": "urn:agentpin:partner.test:other"}, "does not declare"),
        ({"capabilities": ["read:docs", "write:docs"]}, "capability 'write:docs'"),
        ({"aud": "someone"}, "meant for 'someone'"),
        ({"nonce": "x" * limits.AGENTPIN_BYTES}, "at most"),
    ],
)
def test_a_bad_claim_is_refused_and_pins_nothing(ours, home, partner, changes, problem):
    refuses(ours, partner.token(**changes), problem, "editor")
    assert pins(home) == []


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda it: it.agent.update(status="suspended"), "not active"),
        (lambda it: it.agent.update(credential_ttl_max=60), "lasts longer"),
        (lambda it: it.agent.update(constraints={"rate_limit": "1/hour"}), "looser"),
        (lambda it: it.key.update(exp="2020-01-01T00:00:00Z"), "has expired"),
        (lambda it: it.key.update(x=it.key["y"]), "not a P-256 key"),
        (lambda it: it.key.update(Domain("x").key), "signature"),
        (lambda it: it.discovery.update(entity="maker.test"), "is about"),
        (lambda it: it.revocations.update(revoked_keys=None), "not a valid AgentPin document"),
        (
            lambda it: agentpin.add_revoked_credential(it.revocations, "one", "superseded"),
            "credential has been revoked",
        ),
        (lambda it: agentpin.add_revoked_agent(it.revocations, it.urn, "superseded"), "scout' has been revoked"),
        (lambda it: agentpin.add_revoked_key(it.revocations, "k1", "superseded"), "partner.test has been revoked"),
    ],
)
def test_a_change_in_the_folder_counts_at_once(ours, partner, tmp_path, change, problem):
    token = partner.token(jti="one", constraints={"rate_limit": "9/hour"})
    assert ours.verify(token).capabilities == ("read:docs",)
    change(partner)
    partner.save(tmp_path)
    refuses(ours, token, problem)


def test_a_domain_cannot_declare_anothers_agent(ours, partner, tmp_path):
    partner.agent["agent_id"] = "urn:agentpin:own.test:writer"
    refuses(ours, partner.save(tmp_path).token(sub="urn:agentpin:own.test:writer"), "does not declare")


def test_a_pin_outlasts_the_process(ours, home, partner, tmp_path):
    for _ in range(2):
        ours.verify(partner.token())
    assert pins(home) == ["agentpin:partner.test"]
    refuses(Identities(home, tmp_path, SETTINGS), Domain("partner.test").save(tmp_path).token(), "unpin partner.test")


def test_each_link_of_a_chain_is_verified(ours, home, partner, tmp_path):
    maker = Domain("maker.test").save(tmp_path)
    good = [maker.attest(partner), partner.attest(partner)]
    for chain, problem in [
        (good[::-1], "did not attest"),
        ([maker.attest(partner, [])], "did not attest"),
        ([Domain("maker.test").attest(partner)], "did not attest"),
        ([Domain("other.test").attest(partner)], "not trusted"),
        (good * 2, "more than 3"),
    ]:
        refuses(ours, partner.token(delegation_chain=chain), problem)
    token = partner.token(delegation_chain=good)
    assert ours.verify(token).urn == partner.urn
    assert pins(home) == ["agentpin:partner.test", "agentpin:maker.test"]
    for part, change, problem in [
        (maker.agent, {"capabilities": []}, "not declared to have"),
        (maker.revocations, {"revoked_keys": [{"kid": "k1"}]}, "revoked"),
        (maker.discovery, {"max_delegation_depth": 1}, "longer than maker.test allows"),
    ]:
        part.update(change)
        maker.save(tmp_path)
        refuses(ours, token, problem)


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["domain", "rate_limit", "allowed_domains"]), inner)
    ),
    max_leaves=4,
)
FIELDS = ["iss", "sub", "aud", "iat", "exp", "nbf", "jti", "capabilities", "constraints", "delegation_chain"]


@given(field=st.sampled_from(FIELDS), value=VALUES, at=st.integers(0, 500), text=st.text(max_size=3))
def test_a_malformed_token_raises_nothing_else(ours, partner, field, value, at, text):
    token = partner.token()
    deep = agentpin.base64url_encode(b'{"x":' + b"[" * 20_000)
    for each in (partner.token(**{field: value}), token[:at] + text + token[at + 1 :], f"{deep}.{deep}.AA"):
        with contextlib.suppress(RemitError):
            ours.verify(each)


def test_downloads_are_kept_for_a_while(ours, site, clock):
    token, both = site.owner.token(), ["partner.test" + DISCOVERY, "partner.test" + REVOCATIONS]
    assert ours.verify(token) == ours.verify(token)
    assert site.asked == both
    agentpin.add_revoked_key(site.owner.revocations, "k1", "superseded")
    clock(seconds=301)
    refuses(ours, token, "revoked")
    clock(seconds=3300)
    refuses(ours, token, "revoked")
    assert site.asked == [*both, both[1], *both]


@pytest.mark.parametrize(
    ("path", "page", "problem"),
    [
        (DISCOVERY, 302, "status 302"),
        (DISCOVERY, ["x"] * limits.AGENTPIN_BYTES, "larger than"),
        (REVOCATIONS, 500, "status 500"),
        (REVOCATIONS, {}, "not a valid"),
    ],
)
def test_a_failed_download_refuses_the_credential(ours, site, path, page, problem):
    site.pages[path] = page
    refuses(ours, site.owner.token(), problem)


def test_a_slow_server_is_given_up_on(ours, site, monkeypatch):
    monkeypatch.setattr(fetching, "_SECONDS", 0.5)
    site.pause = 15
    refuses(ours, site.owner.token(), "too long|timed out")


def test_only_a_trusted_public_domain_with_its_own_certificate_is_asked(ours, site, tmp_path, monkeypatch):
    refuses(ours, Domain("other.test").token(), "not trusted")
    refuses(ours, Domain("maker.test").token(), "(?i)certificate")
    with monkeypatch.context() as patch:
        patch.setattr(fetching, "is_public", is_public)
        refuses(ours, site.owner.token(), "private address")
    for endpoint in ("https://other.test/x", "http://partner.test/x", "https://partner.test@other.test/x"):
        (tmp_path / ".well-known/partner.test.json").write_text(
            json.dumps(site.owner.discovery | {"revocation_endpoint": endpoint})
        )
        refuses(ours, site.owner.token(), "in that domain")
    assert site.asked == []


def test_importing_is_cheap():
    code = "import sys, remit.agents.identity.credentials; assert not {'agentpin', 'httpx2'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def declare(user, *agents):
    (user.project / "agents").mkdir(exist_ok=True)
    for name in agents:
        (user.project / f"agents/{name}.symbi").write_text(
            f'agent {name}(input: String) -> String {{\n  capabilities = ["read"]\n}}\n'
        )
    (user.project / "remit.toml").write_text('[agentpin]\ndomain = "own.test"\ntrusted = ["partner.test"]\n')
    user.remit("trust", "--yes")


def test_the_commands_issue_and_revoke(user):
    declare(user, "writer")
    assert "agentpin init" in user.remit("agentpin", "issue", "writer", status=1).stderr
    user.remit("agentpin", "init", "--domain", "https://own.test", status=2)
    assert (
        f"own.test.json at https://own.test{DISCOVERY}" in user.remit("agentpin", "init", "--domain", "own.test").stdout
    )
    token = user.remit("agentpin", "issue", "writer", "--audience", "shop").stdout
    assert user.json("agentpin", "verify", "-", "--audience", "shop", stdin=token)["capabilities"] == ["use:read"]
    user.remit("agentpin", "revoke", "credential", token)
    assert "revoked" in user.json("agentpin", "verify", token, status=1)["problem"]

    declare(user, "editor")
    assert "init` again" in user.remit("agentpin", "issue", "editor", status=1).stderr
    first = user.json("agentpin", "init")
    user.remit("agentpin", "revoke", "agent", "writter", status=1)
    user.remit("agentpin", "revoke", "agent", "writer")
    user.remit("agentpin", "revoke", "key", first["kid"], "--reason", "key_compromise")
    assert "revoked" in user.remit("agentpin", "issue", "editor", status=1).stderr
    assert user.json("agentpin", "init")["kid"] != first["kid"]
    assert user.json("agentpin", "issue", "editor", "--expires", "5m")["urn"] == "urn:agentpin:own.test:editor"
    assert "revoked" in user.remit("agentpin", "issue", "writer", status=1).stderr


def test_unpin_lets_a_new_key_in(user):
    declare(user, "writer")
    user.remit("agentpin", "verify", Domain("partner.test").save(user.project).token())
    assert user.json("mcp", "pins") == user.json("schemapin", "list") == []
    token = Domain("partner.test").save(user.project).token()
    user.remit("agentpin", "verify", token, status=1)
    user.remit("agentpin", "unpin", "partner.test")
    user.remit("agentpin", "verify", token)
    user.remit("audit", "verify")
