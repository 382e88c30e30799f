"""Errors as Symbiont's clients expect them, and JSON that can spell any text."""

import json
from datetime import UTC, datetime
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from remit.automation.holds import ExpiredError
from remit.automation.sending import NotNowError
from remit.automation.store import BusyError, ConflictError, NotFoundError, UnavailableError
from remit.core.errors import ForgedError, RemitError


class ForbiddenError(RemitError):
    pass


class TooLargeError(RemitError):
    pass


class Problem(BaseModel):
    error: str
    code: str
    details: Any = None


# The first that fits.
_ERRORS: list[tuple[type[RemitError], int, str]] = [
    (ForgedError, 401, "UNAUTHORIZED"),
    (ForbiddenError, 403, "FORBIDDEN"),
    (NotFoundError, 404, "NOT_FOUND"),
    (ExpiredError, 410, "EXPIRED"),
    (ConflictError, 409, "CONFLICT"),
    (TooLargeError, 413, "TOO_LARGE"),
    (BusyError, 429, "RATE_LIMITED"),
    (UnavailableError, 503, "UNAVAILABLE"),
    (NotNowError, 503, "UNAVAILABLE"),
    (RemitError, 400, "BAD_REQUEST"),
]
PROBLEMS: dict[int | str, dict[str, Any]] = {status: {"model": Problem} for _, status, _ in _ERRORS} | {
    "4XX": {"model": Problem}
}


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def refusal(error: RemitError) -> Json:
    status, code = next((status, code) for kind, status, code in _ERRORS if isinstance(error, kind))
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    headers |= {"Retry-After": str(getattr(error, "seconds", 1))} if status in (429, 503) else {}
    # Its text can name the database's host and user.
    text = "Something that remit needs cannot be used just now." if status == 503 else str(error)
    return Json({"error": text, "code": code, "details": None}, status, headers)


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(RemitError)
    async def ours(_: Request, error: RemitError) -> Json:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Json:
        details = [{"field": ".".join(map(str, each["loc"])), "problem": each["msg"]} for each in error.errors()[:20]]
        text = f"{details[0]['field']}: {details[0]['problem']}."
        return Json({"error": text, "code": "BAD_REQUEST", "details": details}, 400)

    @app.exception_handler(HTTPException)
    async def others(_: Request, error: HTTPException) -> Json:
        code = {404: "NOT_FOUND", 405: "METHOD_NOT_ALLOWED"}.get(error.status_code, "BAD_REQUEST")
        return Json({"error": f"{error.detail}.", "code": code, "details": None}, error.status_code, error.headers)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def moment_or_none(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)
