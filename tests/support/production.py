"""A control plane as it is really run: PostgreSQL, several processes, and tokens from an issuer's published key."""

import contextlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.fleet import Person, Process, Team


class _Issuer(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps(self.server.published).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Production(contextlib.ExitStack):
    """Change `settings` before starting a process that is to have others."""

    def __init__(self, user, database, **settings):
        super().__init__()
        self._user, self._key = user, Ed25519PrivateKey.generate()
        issuer = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Issuer))
        url, key = (
            f"http://127.0.0.1:{issuer.server_port}",
            jwt.get_algorithm_by_name("EdDSA").to_jwk(self._key.public_key(), as_dict=True),
        )
        issuer.published = {"jwks_uri": f"{url}/keys", "keys": [key | {"kid": "only"}]}
        threading.Thread(target=issuer.serve_forever, args=(0.01,), daemon=True).start()
        self.callback(issuer.shutdown)
        usual = {
            "url": "https://fleet.example",
            "oidc_issuer": url,
            "oidc_client_id": "fleet",
            "signing_keys": secrets.token_hex(32),
        }
        self.settings = usual | {"database_url": database} | settings

    @property
    def variables(self):
        return {f"REMIT_FLEET_{name.upper()}": str(value) for name, value in self.settings.items()}

    def start(self, *arguments):
        return self.enter_context(Process(self._user, *arguments, environment=self.variables))

    def serve(self):
        server = self.start("serve", "--port", "0")
        server.client = self.enter_context(httpx2.Client(base_url=server.about["url"], timeout=60))
        return server

    def people(self, server):
        def person(tenant, subject, roles):
            claims = {"iss": self.settings["oidc_issuer"], "aud": "fleet", "exp": time.time() + 3600, "sub": subject}
            token = jwt.encode(claims | {"tenant_id": tenant, "roles": roles}, self._key, "EdDSA", {"kid": "only"})
            return Person(server.client, token)

        return person

    def team(self, server, tenant="blue"):
        return Team(server.client, self.people(server), tenant)
