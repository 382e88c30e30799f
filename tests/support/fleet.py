"""A control plane in a process of its own, people who call its API, and devices that only speak its protocol."""

import contextlib
import json
import secrets
import subprocess
import time
from datetime import timedelta

import httpx2
import msgspec

from remit.authority.bundles import Bundle
from remit.core import times
from remit.core.signing import Domain, Signer
from remit.discovery.assets import Asset
from remit.fleet import wire
from tests.support.up import eventually

TEAM = {
    "admin": ["tenant_admin", "platform_operator", "auditor"],
    "owner": ["agent_owner"],
    "security": ["security_admin"],
    "reviewer": ["reviewer"],
}


class Process:
    """`remit fleet COMMAND`. `about` is the line of JSON that it prints when it is ready."""

    def __init__(self, user, *arguments, environment=None):
        self._log = user.home / f"fleet-{time.monotonic_ns()}.log"
        with self._log.open("wb") as log:
            argv, variables = [user.program, "fleet", *arguments, "--json"], user.environment | (environment or {})
            self.process = subprocess.Popen(argv, stdout=log, stderr=log, cwd=user.home, env=variables)

    def __enter__(self):
        def announced():
            assert self.process.poll() is None, self.log
            return next((json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")), None)

        self.about = eventually(announced, 90)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.log, self.log

    @property
    def log(self):
        return self._log.read_text()


class Person:
    """Calls the API. `call` takes a method and a path, and fails unless the answer has `status`."""

    def __init__(self, client, token):
        self.client, self.headers = client, {"Authorization": f"Bearer {token}"}

    def call(self, method, path, body=None, status=200, **query):
        response = self.client.request(method, f"/api/v1{path}", json=body, params=query, headers=self.headers)
        assert response.status_code == status, response.text
        return response.json()

    def get(self, path, status=200, **query):
        return self.call("GET", path, None, status, **query)

    def items(self, path, **query):
        return self.get(path, **query)["items"]

    def post(self, path, status=200, /, **body):
        return self.call("POST", path, body, status)


class Team:
    """One tenant: its `admin`, `owner`, `security` and `reviewer`, and an enforcing `environment`."""

    def __init__(self, client, person, tenant):
        self.client, self.tenant = client, tenant
        self.admin, self.owner, self.security, self.reviewer = (person(tenant, *each) for each in TEAM.items())
        self.environment = self.admin.post("/environments", name="laptops", mode="enforce")["id"]

    def code(self, **body):
        return self.admin.post(f"/environments/{self.environment}/codes", **body)["code"]

    def device(self, name="laptop", **body):
        return Simulated(self.client, self.code(**body), name)

    def propose(self, policy=None, how=None, **content):
        """Draft or redraft a policy, validate it, and return the change that is proposed."""
        if policy is None:
            policy = self.owner.post("/policies", name=secrets.token_hex(4), environment=self.environment, **content)[
                "id"
            ]
        else:
            self.owner.call("PUT", f"/policies/{policy}", content)
        assert self.owner.post(f"/policies/{policy}/validate")["problems"] == []
        return self.owner.post(f"/policies/{policy}/changes", reason="For a test", **how or {})

    def deploy(self, policy=None, how=None, **content):
        change = self.propose(policy, how, **content)
        self.reviewer.post(f"/changes/{change['id']}/approve", digest=change["digest"])
        return self.security.post(f"/changes/{change['id']}/deploy")

    def change(self, change):
        return self.security.get(f"/changes/{change['id']}")

    def findings(self, **query):
        return sorted(each["rule"] for each in self.security.items("/findings", state="open", **query))


class DevFleet(Process):
    """`remit fleet serve --dev`, with the state folder of `user`. Each `team()` is a new tenant."""

    def __init__(self, user, port=0, **settings):
        variables = {f"REMIT_FLEET_{name.upper()}": str(value) for name, value in settings.items()}
        super().__init__(user, "serve", "--dev", "--port", str(port), environment=variables)

    def __enter__(self):
        self.url = super().__enter__().about["url"]
        self.client = httpx2.Client(base_url=self.url, timeout=60)
        return self

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()

    def person(self, tenant, subject, roles):
        given = {"tenant": tenant, "subject": subject, "roles": roles}
        return Person(self.client, self.client.post("/dev/token", json=given).json()["token"])

    def team(self, tenant=None):
        return Team(self.client, self.person, tenant or secrets.token_hex(4))


class Simulated:
    """A device with no gate. It takes each bundle, and says that its probes gave `passes`."""

    def __init__(self, client, code, name="laptop", *, joins=True):
        self.client, self.signer, self.id, self.fleet_key = (
            client,
            Signer(secrets.token_bytes(32)),
            "",
            code.partition(".")[2],
        )
        self.bundle, self.passes, self.sent, self.witnessed = None, True, 0, 0
        self.join = wire.Join(code=code, name=name, system="Linux", version="1")
        if joins:
            self.id = self.say(self.join).device

    def signed(self, says, **changes):
        self.sent = max(self.sent + 1, int(time.time() * 1000))
        request = wire.Request(
            **{"device": self.id, "sent": self.sent, "fleet_key": self.fleet_key, "says": says} | changes
        )
        return msgspec.json.encode(wire.Signed.of(request, self.signer, Domain.DEVICE))

    def say(self, says, status=200, **changes):
        response = self.client.post(wire.ROUTE, content=self.signed(says, **changes))
        assert response.status_code == status, response.text
        return self.read(response.content) if status == 200 else response.json()

    def read(self, body):
        signed = msgspec.json.decode(body, type=wire.Signed)
        assert signed.key.startswith(self.fleet_key)
        reply = signed.opened(wire.Reply, Domain.FLEET)
        self.fleet_key, self.witnessed = reply.fleet_key, reply.witnessed
        with contextlib.suppress(AttributeError):
            self.bundle = reply.bundle.opened(Bundle, Domain.BUNDLE)
        return reply

    def heartbeat(self, receipts=1, **changes):
        own, read = self.bundle, wire.ReadBack()
        if own:
            read = wire.ReadBack(
                own.serial, own.digest, "", tuple(wire.Probe(each.id, self.passes, "hook") for each in own.policies)
            )
        ledger = wire.Checkpoint("chain", receipts, f"hash-{receipts}", self.witnessed, f"hash-{self.witnessed}")
        usual = {"version": "1", "hosts": (wire.HostReport("claude-code", True),), "bundle": read, "ledger": ledger}
        return wire.Heartbeat(**usual | changes)

    def beat(self, **changes):
        return self.say(self.heartbeat(**changes))

    def sync(self):
        return self.beat() if self.beat().bundle else None

    def upload(self, assets, cause=None, status=200):
        cause = cause or self.beat().tasks[0].id
        return self.say(
            wire.Upload(id=secrets.token_hex(8), cause=cause, taken_at=times.now(), assets=tuple(assets)), status
        )


def furnished(fleet):
    """Return a tenant, and the id of one of each of its things."""
    team = fleet.team()
    device = team.device()
    device.upload([Asset(kind="host", name="claude-code", path="/p", id="host-1")])
    device.beat(ledger=None, holds=(wire.TeamHold(1, "d", "a", "t", "{}", (), times.now() + timedelta(hours=1)),))
    asset, change = team.owner.items("/assets")[0]["id"], team.propose(cedar="forbid (principal, action, resource);")
    team.owner.post(f"/assets/{asset}/confirm")
    made = {
        "binding": team.owner.post(f"/assets/{asset}/bindings"),
        "schedule": team.admin.post(f"/devices/{device.id}/schedules"),
    }
    made |= {"finding": team.security.items("/findings")[0], "hold": team.security.items("/holds")[0], "change": change}
    own = {"environment": team.environment, "device": device.id, "asset": asset, "policy": change["policy"]}
    return team, own | {name: each["id"] for name, each in made.items()}
