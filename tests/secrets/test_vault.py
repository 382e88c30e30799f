"""Against a real dev server. Only those that it asks about a login, Kubernetes and STS, are played by the test."""

import base64
import contextlib
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from remit.core.errors import RemitError
from remit.secrets.finding import open_store

ROOT = "root-of-this-test"
READER = 'path "secret/data/agents/sandbox/*" { capabilities = ["read"] }'


class DevServer:
    def __init__(self, port, folder):
        self.url, self.authority = f"https://127.0.0.1:{port}", folder / "vault-ca.pem"

    def ask(self, method, path, /, **body):
        context = ssl.create_default_context(cafile=self.authority)
        reply = httpx2.request(
            method,
            f"{self.url}/v1/{path}",
            json=body or None,
            headers={"X-Vault-Token": ROOT},
            verify=context,
            trust_env=False,
        )
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def post(self, path, /, **body):
        return self.ask("POST", path, **body)

    def write(self, agent, name, **fields):
        self.post(f"secret/data/agents/{agent}/secrets/{name}", data=fields)


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    program = shutil.which("vault", path=f"{Path(__file__).parents[2]}/.cache/vault/bin:{os.environ['PATH']}")
    if not program:
        pytest.skip("there is no `vault` in .cache/vault/bin or on the PATH")
    folder = tmp_path_factory.mktemp("vault")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [program, "server", "-dev-tls", f"-dev-tls-cert-dir={folder}", f"-dev-listen-address=127.0.0.1:{port}"]
    variables = {
        "HOME": str(folder),
        "PATH": os.defpath,
        "VAULT_DEV_ROOT_TOKEN_ID": ROOT,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (folder / "log").open("wb") as log, subprocess.Popen(argv, env=variables, stdout=log, stderr=log) as process:
        try:
            server, deadline = DevServer(port, folder), time.monotonic() + 60
            while True:
                with contextlib.suppress(OSError, AssertionError, httpx2.HTTPError):
                    server.write("sandbox", "LOGIN", value="let in")
                    break
                assert process.poll() is None, (folder / "log").read_text()
                assert time.monotonic() < deadline
                time.sleep(0.1)
            server.post("sys/policies/acl/reader", policy=READER)
            yield server
        finally:
            process.kill()


@pytest.fixture
def use(bench, vault, monkeypatch):
    def used(more=""):
        monkeypatch.setenv("VAULT_ADDR", vault.url)
        monkeypatch.setenv("VAULT_CACERT", str(vault.authority))
        if "[auth]" not in more:
            monkeypatch.setenv("VAULT_TOKEN", ROOT)
        bench.state.secrets_settings.write_text(f'type = "vault"\n{more}')
        return open_store(bench.state)

    return used


@contextlib.contextmanager
def serving(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            with contextlib.suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Type", "text/xml" if text.startswith("<") else "application/json")
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(text.encode())

        do_POST = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("version", ["1", "2"])
def test_both_versions_of_the_engine(vault, use, take, version):
    vault.post(f"sys/mounts/kv{version}", type="kv", options={"version": version})
    store = use(f'mount_path = "kv{version}"\napi_version = "v{version}"\ncommon.max_retries = 6')
    store.put("python:a/../b", {"db/url": "own"})
    store.put("shared", {"DB_URL": "for all"})
    assert (take("vault://db/url", "python:a/../b"), take("db-url", "b")) == ("own", "for all")
    assert sorted(store.names()) == [("python:a/../b", "db/url"), ("shared", "DB_URL")]
    data = vault.ask("GET", f"kv{version}/{'data/' * (version == '2')}agents/shared/secrets/DB_URL")["data"]
    assert data.get("data", data) == {"value": "for all"}
    store.remove("shared", "DB_URL")
    with pytest.raises(RemitError, match="There is no secret"):
        take("DB_URL")


def test_fields_receipts_and_deleted_versions(bench, vault, use, take):
    store = use("common.enable_cache = false")
    vault.write("codex", "db", user="app", password="plain-words")
    assert take("vault://db#password", "codex") == "plain-words"
    assert f"Vault at {vault.url} (codex)" in next(bench.gate.ledger.newest_first()).reason
    with pytest.raises(RemitError, match="one of: password, user"):
        take("db", "codex")
    store.put("codex", {"db": "whole"})
    assert (take("db", "codex"), take("vault://db#user", "codex")) == ("whole", "app")
    vault.ask("DELETE", "secret/data/agents/codex/secrets/db")
    with pytest.raises(RemitError, match="There is no secret"):
        take("db", "codex")


def test_the_cache_lasts_as_long_as_it_is_told(vault, use, take, monkeypatch):
    use()
    vault.write("sandbox", "ROTATED", value="old")
    assert take("ROTATED") == "old"
    vault.write("sandbox", "ROTATED", value="new")
    assert take("ROTATED") == "old"
    real = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + 301)
    assert take("ROTATED") == "new"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ('mount_path = "absent"', "`mount_path`"),
        ('api_version = "v1"', "`api_version`"),
        ('[auth]\ntoken = "wrong"', "token is current"),
        ("[auth]", "Set VAULT_TOKEN"),
    ],
)
def test_a_failure_is_explained_and_nothing_stands_in(use, take, monkeypatch, settings, problem):
    use(settings)
    monkeypatch.setenv("TOOLCLAD_SECRET_LOGIN", "stand-in")
    with pytest.raises(RemitError, match=problem):
        take("LOGIN")


def test_an_unknown_certificate_is_refused(bench, vault, take):
    bench.state.secrets_settings.write_text(
        f'type = "vault"\nurl = "{vault.url}"\nauth.token = "{ROOT}"\ncommon.max_retries = 0'
    )
    with pytest.raises(RemitError, match=r"tls\.ca_cert"):
        take("LOGIN")


def test_approle_logs_in_again_and_keeps_to_its_policy(vault, use, take, monkeypatch):
    vault.post("sys/auth/approle", type="approle")
    vault.post("auth/approle/role/app", token_policies="reader", token_num_uses=1)
    role = vault.ask("GET", "auth/approle/role/app/role-id")["data"]["role_id"]
    monkeypatch.setenv("MY_ID", vault.post("auth/approle/role/app/secret-id")["data"]["secret_id"])
    use(f'common.enable_cache = false\n[auth]\nmethod = "approle"\nrole_id = "{role}"\nsecret_id = "${{MY_ID}}"')
    assert take("LOGIN") == take("LOGIN") == "let in"
    with pytest.raises(RemitError, match="Vault refused GET secret/data/agents/codex"):
        take("LOGIN", "codex")
    monkeypatch.setenv("MY_ID", "wrong")
    with pytest.raises(RemitError, match="refused the approle login"):
        take("LOGIN")


def test_kubernetes(vault, use, take, tmp_path):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    name = "system:serviceaccount:apps:remit"
    claims = {
        "sub": name,
        "aud": ["vault"],
        "iat": int(time.time()) - 60,
        "exp": int(time.time()) + 600,
        "kubernetes.io": {"namespace": "apps", "serviceaccount": {"name": "remit", "uid": "u1"}},
    }
    signed = part(b'{"alg":"RS256"}') + b"." + part(json.dumps(claims).encode())
    jwt = signed + b"." + part(rsa.generate_private_key(65537, 2048).sign(signed, padding.PKCS1v15(), hashes.SHA256()))
    (tmp_path / "token").write_bytes(jwt + b"\n")

    def review(_, body):
        is_known = json.loads(body)["spec"]["token"] == jwt.decode()
        return 200, json.dumps(
            {"status": {"authenticated": is_known, "audiences": ["vault"], "user": {"username": name, "uid": "u1"}}}
        )

    with serving(review) as url:
        vault.post("sys/auth/cluster", type="kubernetes")
        vault.post(
            "auth/cluster/config",
            kubernetes_host=url,
            disable_local_ca_jwt=True,
            kubernetes_ca_cert=vault.authority.read_text(),
        )
        vault.post(
            "auth/cluster/role/app",
            bound_service_account_names="remit",
            bound_service_account_namespaces="apps",
            audience="vault",
            token_policies="reader",
        )
        use(f'[auth]\nmethod = "kubernetes"\nrole = "app"\nmount_path = "cluster"\ntoken_path = "{tmp_path}/token"')
        assert take("LOGIN") == "let in"


def test_aws(vault, use, take, monkeypatch):
    arn, keys = "arn:aws:iam::123456789012:user/remit", Credentials("TESTKEY", "test-secret")

    def sts(request, body):
        """Vault must pass on a request whose signature still holds."""
        given = request.headers["Authorization"]
        names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        again = AWSRequest("POST", "https://sts.amazonaws.com/", {name: request.headers[name] for name in names}, body)
        again.context["timestamp"] = request.headers["X-Amz-Date"]
        signer = SigV4Auth(keys, "sts", "us-east-1")
        if not given.endswith(signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)):
            return 403, "<ErrorResponse/>"
        who = f"<Arn>{arn}</Arn><UserId>AIDATEST</UserId><Account>123456789012</Account>"
        return (
            200,
            f'<GetCallerIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><GetCallerIdentityResult>{who}</GetCallerIdentityResult></GetCallerIdentityResponse>',
        )

    with serving(sts) as url:
        vault.post("sys/auth/aws", type="aws")
        vault.post(
            "auth/aws/config/client",
            sts_endpoint=url,
            iam_endpoint=url,
            endpoint=url,
            iam_server_id_header_value="ours",
        )
        vault.post(
            "auth/aws/role/app",
            auth_type="iam",
            bound_iam_principal_arn=arn,
            resolve_aws_unique_ids=False,
            token_policies="reader",
        )
        use('[auth]\nmethod = "aws"\nrole = "app"\nserver_id = "ours"')
        with pytest.raises(RemitError, match="no usable AWS credentials"):
            take("LOGIN")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys.access_key)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys.secret_key)
        assert take("LOGIN") == "let in"


def test_the_commands(vault, user):
    user.state.root.mkdir(parents=True)
    user.state.secrets_settings.write_text(f'type = "vault"\nurl = "{vault.url}"\ntls.ca_cert = "{vault.authority}"')
    (user.home / ".vault-token").write_text(ROOT)
    user.remit("secrets", "set", "SMTP", "--agent", "python:mailer", stdin="typed in\n")
    assert vault.ask("GET", "secret/data/agents/python:mailer/secrets/SMTP")["data"]["data"] == {"value": "typed in"}
    user.remit("secrets", "remove", "smtp", "--agent", "python:mailer")
    assert user.json("secrets", "list", "--agent", "python:mailer") == []


@pytest.fixture
def played(bench):
    """A server that fails on cue, which a real one will not do."""

    @contextlib.contextmanager
    def play(answer, more=""):
        with serving(answer) as url:
            bench.state.secrets_settings.write_text(f'type = "vault"\nurl = "{url}"\nauth.token = "t"\n{more}')
            yield

    return play


def test_passing_failures_are_retried_in_the_namespace(played, take):
    seen = []

    def answer(request, _):
        seen.append(request.headers["X-Vault-Namespace"])
        return (503, "{}") if len(seen) < 3 else (200, '{"data": {"data": {"value": "at last"}}}')

    with played(answer, 'namespace = "team/a"'):
        assert take("A") == "at last"
    assert seen == ["team/a"] * 3


@pytest.mark.parametrize(
    ("status", "text", "problem", "tries"),
    [
        (503, '{"errors": ["Vault is sealed"]}', "sealed", 2),
        (307, "", "status 307", 1),
        (200, "<html>", "does not answer as Vault", 1),
        (200, "large", "larger than", 1),
    ],
)
def test_other_answers_end_in_an_error(played, take, status, text, problem, tries):
    seen = []

    def answer(request, _):
        seen.append(request.path)
        return status, " " * 5_000_000 if text == "large" else text

    with played(answer, "common.max_retries = 1"), pytest.raises(RemitError, match=problem):
        take("A")
    assert len(seen) == tries


def test_the_time_limit_covers_the_retries(played, take):
    release = threading.Event()
    with played(lambda *_: (release.wait(20), (200, "{}"))[1], "common.timeout_seconds = 0.3\ncommon.max_retries = 10"):
        began = time.monotonic()
        with pytest.raises(RemitError, match="no answer in time"):
            take("A")
        assert time.monotonic() - began < 2.5
        release.set()
