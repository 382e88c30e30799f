"""Every request passes here first. No route has a check of its own, so none can forget one."""

import re
from http import HTTPStatus
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.console.sign_in import SignIn
from remit.core import limits

SIGN_IN = "/sign-in"
KEY_HEADER = "X-Remit-Key"

# Any port will do, since an SSH forward may use another at its near end.
LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::([0-9]{1,5}))?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With `no-referrer`, a browser would also leave the origin out of a POST.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}


def cookie_name(request: Request) -> str:
    """Cookies know nothing of ports, so two consoles would otherwise sign each other out."""
    return f"remit-{request.url.port or 80}"


def refusal(status: HTTPStatus, problem: str, remedy: str = "") -> Response:
    return JSONResponse({"problem": problem, "remedy": remedy}, status)


class Door:
    def __init__(self, app: ASGIApp, sign_in: SignIn) -> None:
        self._app, self._sign_in = app, sign_in

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        answer = _refuse_strangers(request) or _refuse_large(request) or self._refuse_signed_out(request)
        await (answer or self._app)(scope, receive, send_with_headers)

    def _refuse_signed_out(self, request: Request) -> Response | None:
        path = request.scope["path"]
        request.state.session = None
        if path == SIGN_IN or path.startswith(f"{SIGN_IN}/"):
            return None
        request.state.session = session = self._sign_in.session(request.cookies.get(cookie_name(request)))
        if session is None and request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            wanted = path + (f"?{request.url.query}" if request.url.query else "")
            return RedirectResponse(SIGN_IN + (f"?next={quote(wanted, safe='')}" if wanted != "/" else ""), 303)
        if session is None:
            return refusal(HTTPStatus.UNAUTHORIZED, "You are not signed in", "Reload the page to sign in.")
        if request.method != "GET" and not session.has_key(request.headers.get(KEY_HEADER, "")):
            return refusal(HTTPStatus.FORBIDDEN, "This browser has no key for the session", "Sign in again.")
        return None


def _refuse_strangers(request: Request) -> Response | None:
    hosts, origin = request.headers.getlist("host"), request.headers.get("origin")
    if len(hosts) != 1 or not (found := LOOPBACK.fullmatch(hosts[0])) or int(found[1] or 0) > 65_535:
        return PlainTextResponse("The console answers only at 127.0.0.1 or localhost.\n", HTTPStatus.FORBIDDEN)
    is_own = origin.lower() == f"http://{hosts[0].lower()}" if origin else request.method == "GET"
    # Another page may link here. It may not load anything from here, even from another port of this machine.
    is_embedded = request.headers.get("sec-fetch-site") in ("same-site", "cross-site") and (
        request.headers.get("sec-fetch-dest") != "document"
    )
    if not is_own or is_embedded:
        return refusal(HTTPStatus.FORBIDDEN, "The request did not come from the console's own page")
    return None


def _refuse_large(request: Request) -> Response | None:
    length = request.headers.get("content-length", "0")
    if "transfer-encoding" in request.headers:
        return refusal(HTTPStatus.LENGTH_REQUIRED, "The request does not say how long it is")
    if not length.isdecimal() or len(length) > 10 or int(length) > limits.CONSOLE_FORM_BYTES:
        problem = f"The form is larger than {limits.CONSOLE_FORM_BYTES // limits.MIB} MiB"
        return refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, problem)
    return None
