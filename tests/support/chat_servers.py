"""Stand-ins for Slack, Teams and Mattermost on loopback, which refuse what the real ones are documented to refuse."""

import functools
import hashlib
import itertools
import json
import re
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from slack_sdk.signature import SignatureVerifier

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
HANG_UP = "hang up"


class Post(NamedTuple):
    """`text` is what a reader sees."""

    channel: str
    thread: str
    text: str


class _ChatServer(ThreadingHTTPServer):
    """Each of `faults` answers one post, and each of `lookup_faults` one other request.

    A fault is a status, a status and a body, or HANG_UP to act and say nothing. `bodies` are the posts as they were
    sent, and `paths` every request. `place` is the channel and thread where the last `message` is to be answered.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts, self.bodies, self.paths, self.faults, self.lookup_faults = [], [], [], [], []
        self.url, self.retry_after, self.place = f"http://127.0.0.1:{self.server_port}", 1, None
        self.numbers = itertools.count(100_001)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def keep(self, body, *post):
        self.bodies.append(body)
        self.posts.append(Post(*post))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, raw = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        server.paths.append(path)
        self.kind = self.headers.get("Content-Type", "").partition(";")[0]
        self.route, self.bearer = (
            f"{self.command} {path}",
            self.headers.get("Authorization", "").partition("Bearer ")[2],
        )
        self.given = (
            json.loads(raw) if self.kind == JSON else dict(parse_qsl(raw.decode() if self.kind == FORM else query))
        )
        faults = server.faults if re.fullmatch(server.POSTING, self.route) else server.lookup_faults
        fault = faults.pop(0) if faults else None
        status, answer = (
            (fault, {}) if isinstance(fault, int) else fault if isinstance(fault, tuple) else server.answer(self)
        )
        if fault == HANG_UP:
            return
        body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", server.retry_after)
        self.send_header("Content-Type", "text/plain" if isinstance(answer, str) else JSON)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


class SlackServer(_ChatServer):
    """A channel whose id begins with D is a direct conversation. `webhook_url` is an incoming webhook."""

    POSTING = r"POST /(api/chat\.postMessage|services/.*)"
    BOT, TEAM, CHANNEL, DIRECT = "U0REMITBOT", "T0ACMECORP", "C0OPSAGENTS", "D0DIRECT01"

    def __init__(self):
        super().__init__()
        self.config = {"token": "xoxb-for-tests", "signing_secret": "signing-for-tests", "api_url": f"{self.url}/api"}
        self.channels = {self.CHANNEL: "ops-agents", "C0GENERAL1": "general", self.DIRECT: ""}
        self.webhook_url = f"{self.url}/services/T0/B0/for-tests"

    def message(self, user, text, channel=CHANNEL, thread="", markup="", **changes):
        stamp = f"{int(time.time())}.{next(self.numbers)}"
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        event = {"type": "app_mention", "user": user, "text": f"<@{self.BOT}> {text}", "ts": stamp, "channel": channel}
        event |= {"type": "message", "channel_type": "im", "text": text} if channel.startswith("D") else {}
        event["text"] = markup or event["text"]
        self.place = (channel, thread or stamp)
        return self.event(event | ({"thread_ts": thread} if thread else {}) | changes)

    def event(self, event):
        installed = [{"enterprise_id": None, "team_id": self.TEAM, "user_id": self.BOT, "is_bot": True}]
        envelope = {"type": "event_callback", "team_id": self.TEAM, "event_id": f"Ev{next(self.numbers)}"}
        return self.signed(envelope | {"event": event, "authorizations": installed})

    def signed(self, payload, age=0):
        body, stamp = json.dumps(payload).encode(), str(int(time.time()) - age)
        signature = SignatureVerifier(self.config["signing_secret"]).generate_signature(timestamp=stamp, body=body)
        return {"content-type": JSON, "x-slack-request-timestamp": stamp, "x-slack-signature": signature}, body

    def answer(self, request):
        given = request.given
        if request.route.startswith("POST /services/"):
            if not self.webhook_url.endswith(request.path):
                return 404, "no_service"
            error = "invalid_payload" if request.kind != JSON else self._post({"channel": self.CHANNEL} | given)
            return (400, error) if error else (200, "ok")
        if request.bearer != self.config["token"]:
            return 200, {"ok": False, "error": "invalid_auth" if request.bearer else "not_authed"}
        match request.route:
            case "POST /api/auth.test":
                team = {"url": "https://acme-corp.slack.com/", "team": "Acme Corp", "team_id": self.TEAM}
                return 200, {"ok": True, "user": "remit", "user_id": self.BOT} | team
            case "GET /api/conversations.info" if given.get("channel") in self.channels:
                return 200, {"ok": True, "channel": {"id": given["channel"], "name": self.channels[given["channel"]]}}
            case "GET /api/conversations.info":
                error = "channel_not_found"
            case "POST /api/chat.postMessage":
                error = self._post(given) if request.kind in (JSON, FORM) else "invalid_post_type"
            case _:
                error = "unknown_method"
        return 200, {"ok": False, "error": error} if error else {"ok": True, "channel": given["channel"], "ts": "1.1"}

    def _post(self, given):
        asked, thread = given.get("channel", "").removeprefix("#"), given.get("thread_ts")
        channel = next((key for key, name in self.channels.items() if asked and asked in (key, name)), None)
        if not channel or not given.get("text"):
            return "no_text" if channel else "channel_not_found"
        if thread is not None and not re.fullmatch(r"\d+\.\d+", thread):
            return "invalid_thread_ts"
        seen = given["text"][:40_000].replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        return self.keep(given, channel, thread or "", seen)


@functools.cache
def rsa_key(name):
    return rsa.generate_private_key(65537, 2048)


class TeamsServer(_ChatServer):
    """It is the sign-in server, the key server and the connector. `keys` has each published key's endorsements."""

    POSTING = r"POST /teams/v3/conversations/([^/]+)/activities"
    TENANT, APP = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"
    ISSUER, CHANNEL, DIRECT = "https://api.botframework.com", "19:ops@thread.tacv2", "a:direct"

    def __init__(self):
        super().__init__()
        self.config = {"tenant_id": self.TENANT, "client_id": self.APP, "client_secret": "a~b+c&d", "bot_id": self.APP}
        self.config |= {"login_url": self.url, "openid_url": f"{self.url}/openid", "service_url": f"{self.url}/teams/"}
        self.keys, self.tokens, self.channels = {"first": ["msteams"]}, [], {self.CHANNEL, self.DIRECT}

    def message(self, user, text, channel=CHANNEL, thread="", key="first", claims=None, **changes):
        number, bot, is_direct = (
            str(next(self.numbers)),
            {"id": f"28:{self.APP}", "name": "remit"},
            channel.startswith("a:"),
        )
        self.channels.add(channel)
        self.place = (channel, "" if is_direct else thread or number)
        conversation = {"id": channel if is_direct else f"{channel};messageid={self.place[1]}", "tenantId": self.TENANT}
        activity = {
            "type": "message",
            "id": number,
            "channelId": "msteams",
            "serviceUrl": self.config["service_url"],
            "from": {"id": f"29:{number}", "aadObjectId": user},
            "recipient": bot,
            "conversation": conversation | {"conversationType": "personal" if is_direct else "channel"},
            "text": text if is_direct else f"<at>remit</at>&nbsp;{text}\n",
            "entities": [{"type": "mention", "text": "<at>remit</at>", "mentioned": bot}] * (not is_direct),
            "channelData": {"tenant": {"id": self.TENANT}} | ({} if is_direct else {"team": {"id": "19:team"}}),
        }
        usual = {
            "iss": self.ISSUER,
            "aud": self.APP,
            "exp": int(time.time()) + 3600,
            "serviceurl": activity["serviceUrl"],
        }
        token = jwt.encode(usual | (claims or {}), rsa_key(key), "RS256", {"kid": key})
        return {"content-type": JSON, "authorization": f"Bearer {token}"}, json.dumps(activity | changes).encode()

    def answer(self, request):
        given = request.given
        if request.route == "GET /openid":
            return 200, {"issuer": self.ISSUER, "jwks_uri": f"{self.url}/keys"}
        if request.route == "GET /keys":
            public = {name: jwt.algorithms.RSAAlgorithm.to_jwk(rsa_key(name).public_key(), True) for name in self.keys}
            return 200, {
                "keys": [public[name] | {"kid": name, "endorsements": each} for name, each in self.keys.items()]
            }
        if request.route == f"POST /{self.TENANT}/oauth2/v2.0/token":
            wanted = {"grant_type": "client_credentials", "scope": f"{self.ISSUER}/.default", "client_id": self.APP}
            if request.kind != FORM or given != wanted | {"client_secret": self.config["client_secret"]}:
                return 401, {"error": "invalid_client", "error_description": str(given)}
            self.tokens.append(uuid.uuid4().hex)
            return 200, {"token_type": "Bearer", "expires_in": 3600, "access_token": self.tokens[-1]}
        found = re.fullmatch(self.POSTING, request.route)
        channel, _, thread = unquote(found[1] if found else "").partition(";messageid=")
        for is_wrong, status, code in (
            (request.bearer not in self.tokens, 401, "Unauthorized"),
            (channel not in self.channels, 404, "ConversationNotFound"),
            (request.kind != JSON or given.get("type") != "message" or not given.get("text"), 400, "BadArgument"),
            (len(given.get("text", "").encode("utf-16")) > 80_000, 413, "MessageSizeTooBig"),
        ):
            if is_wrong:
                return status, {"error": {"code": code}}
        self.keep(given, channel, thread, given["text"])
        return 201, {"id": str(next(self.numbers))}


def mattermost_id(name):
    return hashlib.sha256(str(name).encode()).hexdigest()[:26]


class MattermostServer(_ChatServer):
    """`known` has every post by its id. As on the real server, a reply's root must be a post that is no reply."""

    POSTING = "POST /api/v4/posts"
    BOT, TEAM, CHANNEL = map(mattermost_id, ("bot", "team", "ops-agents"))

    def __init__(self):
        super().__init__()
        self.config = {"server_url": self.url, "token": mattermost_id("token"), "webhook_secret": mattermost_id("hook")}
        self.channels, self.known = {self.CHANNEL: "ops-agents", mattermost_id("general"): "general"}, {}

    def message(self, user, text, channel=CHANNEL, thread="", kind=FORM, **changes):
        name, now = mattermost_id(next(self.numbers)), int(time.time() * 1000)
        post = {
            "user_id": user,
            "channel_id": channel,
            "root_id": thread,
            "message": f"@remit {text}",
            "create_at": now,
        }
        post = self.known[name] = post | {"id": name, "type": "", "props": {}} | changes
        self.known.setdefault(thread or name, post | {"id": thread, "root_id": ""})
        self.place = (channel, thread or name)
        hook = {"token": self.config["webhook_secret"], "team_id": self.TEAM, "team_domain": "acme-corp"}
        hook |= {"channel_id": channel, "channel_name": self.channels[channel], "user_id": user, "post_id": name}
        hook |= {"text": post["message"], "trigger_word": "@remit", "timestamp": now if kind == JSON else now // 1000}
        return {"content-type": kind}, (json.dumps if kind == JSON else urlencode)(hook).encode()

    def answer(self, request):
        given, name = request.given, request.route.removeprefix("GET /api/v4/posts/")
        if request.bearer != self.config["token"]:
            return 401, {"id": "api.context.session_expired.app_error"}
        if request.route == "GET /api/v4/users/me":
            return 200, {"id": self.BOT, "username": "remit", "is_bot": True}
        if request.route != self.POSTING:
            return (200, self.known[name]) if name in self.known else (404, {"id": "app.post.get.app_error"})
        channel, thread, text = (given.get(key, "") for key in ("channel_id", "root_id", "message"))
        root = self.known.get(thread, {})
        for is_wrong, status, code in (
            (request.kind != JSON, 400, "api.context.invalid_body_param.app_error"),
            (channel not in self.channels, 403, "api.context.permissions.app_error"),
            (
                thread and (root.get("channel_id") != channel or root["root_id"]),
                400,
                "api.post.create_post.root_id.app_error",
            ),
            (len(text) > 16_383, 400, "model.post.is_valid.message_length.app_error"),
        ):
            if is_wrong:
                return status, {"id": code}
        block = re.fullmatch(r"(`{3,})\n(.*)\n\1", text, re.DOTALL)
        self.keep(given, channel, thread, block[2] if block and block[1] not in block[2] else text)
        return 201, given | {"id": mattermost_id(next(self.numbers))}


SERVERS = {"slack": SlackServer, "teams": TeamsServer, "mattermost": MattermostServer}
