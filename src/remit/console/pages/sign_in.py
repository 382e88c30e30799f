"""Signing in and out. The routes are `async` because they share `SignIn` with the event loop."""

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response

from remit.console import replies
from remit.console.desk import CHANNEL, AtDesk, Desk
from remit.console.door import SIGN_IN, cookie_name
from remit.console.forms import Text
from remit.console.sign_in import SESSION_LIFE, Session
from remit.core.errors import RemitError
from remit.gate import upkeep

router = APIRouter()


@router.get(SIGN_IN)
async def show(request: Request) -> Response:
    return replies.part(request, "sign_in.html")


@router.post(SIGN_IN)
async def pair(request: Request, desk: AtDesk, code: Text) -> Response:
    return await _welcome(request, desk, desk.sign_in.pair(code), "a pairing code")


@router.post(f"{SIGN_IN}/connect")
async def ask_to_connect(desk: AtDesk) -> Response:
    asked = desk.sign_in.ask_to_connect()
    return JSONResponse({"code": asked.code, "secret": asked.secret})


@router.post(f"{SIGN_IN}/claim")
async def claim(request: Request, desk: AtDesk, secret: Text) -> Response:
    session = desk.sign_in.claim(secret)
    return await _welcome(request, desk, session, "a connect request") if session else JSONResponse({})


@router.post("/sign-out")
async def sign_out(request: Request, desk: AtDesk) -> Response:
    desk.sign_in.end(request.state.session)
    response = replies.done(request, SIGN_IN)
    response.delete_cookie(cookie_name(request))
    return response


async def _welcome(request: Request, desk: Desk, session: Session, how: str) -> Response:
    try:
        reason = f"A browser signed in with {how}"
        await run_in_threadpool(upkeep.record_notice, desk.home, "sign-in", "console", reason, CHANNEL)
    except RemitError as error:
        # Nothing can be granted or approved without the ledger, and the way out must still work.
        session.news.append(("bad", str(error)))
    response = JSONResponse({"key": session.key})
    seconds = int(SESSION_LIFE.total_seconds())
    response.set_cookie(cookie_name(request), session.token, seconds, httponly=True, samesite="strict")
    return response
