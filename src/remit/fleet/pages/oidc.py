"""A browser's sign-in at the identity provider: the authorization code flow, with PKCE, a state and a nonce."""

import base64
import hashlib
import hmac
import secrets
from typing import Any
from urllib.parse import quote_plus, urlencode

from msgspec import Struct, field

from remit.automation.chat.exchange import ask, checked_url, decoded, failure
from remit.automation.published_keys import Metadata
from remit.core.errors import ForgedError, RemitError
from remit.fleet.control.identity import PROVIDER, Identity

CALLBACK = "/sign-in/callback"


class Attempt(Struct, frozen=True):
    """The browser keeps it, sealed, while it is away. `wanted` is the page to come back to."""

    wanted: str
    state: str = field(default_factory=secrets.token_urlsafe)
    nonce: str = field(default_factory=secrets.token_urlsafe)
    verifier: str = field(default_factory=secrets.token_urlsafe)


class _Answer(Struct):
    id_token: str = ""
    error: str = ""


async def address_for(identity: Identity, attempt: Attempt) -> str:
    url = checked_url((await _provider(identity)).authorization_endpoint, f"{PROVIDER}'s `authorization_endpoint`")
    challenge = base64.urlsafe_b64encode(hashlib.sha256(attempt.verifier.encode()).digest()).decode().rstrip("=")
    query = {
        "response_type": "code",
        "client_id": identity.settings.client_id,
        "redirect_uri": identity.settings.url + CALLBACK,
        "scope": "openid profile email",
        "state": attempt.state,
        "nonce": attempt.nonce,
        "code_challenge": challenge,
        "code_challenge_method": "S256",
    }
    return f"{url}{'&' if '?' in url else '?'}{urlencode(query)}"


async def claims_for(identity: Identity, attempt: Attempt | None, state: str, code: str) -> dict[str, Any]:
    """Exchange the code, and return the claims of the ID token."""
    if not attempt or not hmac.compare_digest(attempt.state.encode(), state.encode(errors="replace")):
        raise ForgedError("This sign-in did not begin in this browser, or it took too long", "Try again.")
    if not code:
        raise ForgedError(f"{PROVIDER} did not sign you in", "Try again, or ask whoever manages it.")
    claims = await identity.claims(await _exchanged(identity, attempt, code), client := identity.settings.client_id)
    if claims.get("nonce") != attempt.nonce or claims.get("azp", client) != client:
        raise ForgedError("The ID token was made for another sign-in", "Try again.")
    return claims


async def _exchanged(identity: Identity, attempt: Attempt, code: str) -> str:
    provider, settings, auth = await _provider(identity), identity.settings, None
    form = {"grant_type": "authorization_code", "code": code, "code_verifier": attempt.verifier}
    form |= {"redirect_uri": settings.url + CALLBACK, "client_id": settings.client_id}
    if settings.client_secret and "client_secret_basic" in provider.token_endpoint_auth_methods_supported:
        auth = (quote_plus(settings.client_id), quote_plus(settings.client_secret))
    elif settings.client_secret:
        form["client_secret"] = settings.client_secret
    url = checked_url(provider.token_endpoint, f"{PROVIDER}'s `token_endpoint`")
    response = await ask(identity.client, PROVIDER, "POST", url, data=form, auth=auth)
    answer = decoded(response.content, _Answer) or _Answer()
    if not (response.is_success and answer.id_token):
        raise failure(PROVIDER, response, answer.error, "Try again, or check the client's id and secret.")
    return answer.id_token


async def _provider(identity: Identity) -> Metadata:
    metadata = await identity.published.metadata()
    if metadata.issuer != identity.settings.issuer:
        raise RemitError(f"{PROVIDER} calls itself by another name", "Set REMIT_FLEET_OIDC_ISSUER to its `issuer`.")
    return metadata
