"""Who may use the console: pairing codes, connect requests and sessions. All of it ends with the process.

A session has two secrets. Browsers send a cookie to every port of a host, so any server on this machine that the user
opens can learn the `token`. Changing anything also takes the `key`, which stays in the console's own origin.
"""

import hmac
import re
import secrets
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TypeVar

from remit.core import limits, times
from remit.core.errors import RemitError

_CODE_LIFE = timedelta(minutes=5)
_CODE_TRIES = 5
SESSION_LIFE = timedelta(hours=24)

# No two of these are easily taken for each other.
_ALPHABET = "23456789ABCDEFGHJKMNPQRSTVWXYZ"
_NEW_CODE = "Run `remit console` again for a new one."


@dataclass(slots=True)
class _Lasting:
    life: timedelta
    began: datetime = field(default_factory=lambda: times.now())

    @property
    def is_live(self) -> bool:
        # A clock that was set back must not stretch it.
        return self.began <= times.now() < self.began + self.life


def _code() -> str:
    return "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(2))


@dataclass(slots=True)
class Session(_Lasting):
    token: str = field(default_factory=secrets.token_urlsafe)
    key: str = field(default_factory=secrets.token_urlsafe)
    # What the next page says about the last action, as a tone and a sentence.
    news: list[tuple[str, str]] = field(default_factory=list)

    def has_key(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self.key.encode())


@dataclass(slots=True)
class _Pairing(_Lasting):
    code: str = field(default_factory=_code)
    tries: int = _CODE_TRIES


@dataclass(slots=True)
class ConnectRequest(_Lasting):
    """The `code` is shown to an agent, and is no credential. Only the browser that asked has the `secret`."""

    code: str = field(default_factory=_code)
    secret: str = field(default_factory=secrets.token_urlsafe)
    is_confirmed: bool = False


L = TypeVar("L", bound=_Lasting)


def spelled(code: str) -> str:
    """Return a code as it is shown, however it was typed."""
    plain = re.sub(r"[\W_]", "", code[: limits.NAME_CHARS]).upper()
    return f"{plain[:4]}-{plain[4:]}"


class SignIn:
    """Use it from the event loop alone."""

    def __init__(self) -> None:
        self._pairing: _Pairing | None = None
        self._requests: dict[str, ConnectRequest] = {}
        self._sessions: dict[str, Session] = {}

    def new_code(self) -> str:
        """Any earlier code stops working."""
        self._pairing = _Pairing(_CODE_LIFE)
        return self._pairing.code

    def pair(self, code: str) -> Session:
        pairing = self._pairing
        if pairing is None or not pairing.is_live:
            raise RemitError("The pairing code has expired, or has been used", _NEW_CODE)
        if not pairing.tries:
            raise RemitError("There have been too many wrong tries", _NEW_CODE)
        if not hmac.compare_digest(spelled(code).encode(errors="replace"), pairing.code.encode()):
            pairing.tries -= 1
            left = f"Tries left: {pairing.tries}." if pairing.tries else _NEW_CODE
            raise RemitError("That is not the pairing code", left)
        self._pairing = None
        return self._begin()

    def ask_to_connect(self) -> ConnectRequest:
        request = ConnectRequest(_CODE_LIFE)
        self._requests = _with(self._requests, request.secret, request, limits.CONSOLE_CONNECT_REQUESTS)
        return request

    def waiting(self, code: str) -> ConnectRequest | None:
        return next((each for each in self._requests.values() if each.code == spelled(code) and each.is_live), None)

    def claim(self, secret: str) -> Session | None:
        """Return the session of a request that has been confirmed, once."""
        request = self._requests.get(secret)
        if request is None or not request.is_live:
            raise RemitError("The request has expired", "Ask again.")
        if not request.is_confirmed:
            return None
        del self._requests[secret]
        return self._begin()

    def session(self, token: str | None) -> Session | None:
        found = self._sessions.get(token or "")
        return found if found and found.is_live else None

    def end(self, session: Session) -> None:
        self._sessions.pop(session.token, None)

    def _begin(self) -> Session:
        session = Session(SESSION_LIFE)
        self._sessions = _with(self._sessions, session.token, session, limits.CONSOLE_SESSIONS)
        return session


def _with(known: dict[str, L], name: str, new: L, most: int) -> dict[str, L]:
    return dict([*((key, each) for key, each in known.items() if each.is_live), (name, new)][-most:])
