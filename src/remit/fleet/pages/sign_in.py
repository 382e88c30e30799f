"""Signing in and out: at the identity provider, or with --dev as whoever one says."""

from datetime import timedelta

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from remit.console.door import SIGN_IN
from remit.core import times
from remit.core.errors import UsageError
from remit.fleet.control.identity import NAME_CHARS, is_name
from remit.fleet.control.roles import ROLES, Principal, Role
from remit.fleet.pages import oidc
from remit.fleet.pages.site import SESSION, Session, Site, Visit, local, read_form, render

SESSION_LIFE = timedelta(hours=8)

_ATTEMPT, _ATTEMPT_LIFE = "attempt", timedelta(minutes=10)


class _Claimed(msgspec.Struct):
    tenant: str
    subject: str
    roles: tuple[Role, ...] = ()

    def principal(self) -> Principal:
        if not (is_name(self.tenant) and is_name(self.subject)):
            raise UsageError(f"A name and a tenant are each 1 to {NAME_CHARS} printable characters")
        return Principal(self.tenant, self.subject, self.subject, self.roles)


class SignIn:
    def __init__(self, site: Site) -> None:
        self._site, self._cookies = site, site.cookies

    def mount(self) -> None:
        site = self._site
        site.open_route("GET", SIGN_IN, self._page)
        site.route("POST", "/sign-out", self._sign_out)
        if site.plane.settings.is_dev:
            site.open_route("POST", SIGN_IN, self._believe)
            site.open_route("POST", "/dev/token", self._token)
        else:
            site.open_route("GET", f"{SIGN_IN}/start", self._start)
            site.open_route("GET", oidc.CALLBACK, self._return)

    async def _page(self, request: Request) -> Response:
        wanted = local(request.query_params.get("next", ""))
        return render("sign_in.html", is_dev=self._site.plane.settings.is_dev, roles=ROLES, wanted=wanted)

    async def _start(self, request: Request) -> Response:
        attempt = oidc.Attempt(local(request.query_params.get("next", "")))
        response = RedirectResponse(await oidc.address_for(self._site.identity, attempt), 303)
        self._cookies.put(response, _ATTEMPT, attempt, times.now() + _ATTEMPT_LIFE)
        return response

    async def _return(self, request: Request) -> Response:
        identity, attempt = self._site.identity, self._cookies.get(request, _ATTEMPT, oidc.Attempt)
        state, code = (request.query_params.get(name, "") for name in ("state", "code"))
        who = identity.person(await oidc.claims_for(identity, attempt, state, code))
        response = RedirectResponse(attempt.wanted if attempt else "/", 303)
        self._cookies.drop(response, _ATTEMPT)
        return self._admit(response, who)

    async def _believe(self, request: Request) -> Response:
        form = await read_form(request)
        tenant, subject, wanted = ("".join(form.get(name, ())).strip() for name in ("tenant", "subject", "next"))
        who = _Claimed(tenant, subject, tuple(each for each in ROLES if each in form.get("roles", ()))).principal()
        return self._admit(JSONResponse({"location": local(wanted)}), who)

    async def _token(self, request: Request) -> Response:
        try:
            claimed = msgspec.json.decode(await request.body(), type=_Claimed)
        except (ValueError, RecursionError) as error:
            raise UsageError(str(error), "Send JSON with `tenant`, `subject` and `roles`.") from None
        return JSONResponse({"token": self._site.identity.dev_token(claimed.principal())})

    def _admit(self, response: Response, who: Principal) -> Response:
        self._cookies.put(response, SESSION, Session(who), times.now() + SESSION_LIFE)
        return response

    def _sign_out(self, _: Visit) -> Response:
        self._cookies.drop(response := JSONResponse({"location": SIGN_IN}), SESSION)
        return response
