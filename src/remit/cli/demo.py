"""`remit demo`."""

import io
import os
import sys
import time
from datetime import timedelta
from functools import partial
from typing import Any

from remit.cli import terminal
from remit.cli.console import announce
from remit.cli.task import completion
from remit.cli.terminal import Flag, Json, Piece, say
from remit.core.effects import Kind
from remit.core.errors import UsageError
from remit.demo.scenes import GRANT, SCENES, Called, Event, Remark
from remit.demo.stage import open_stage
from remit.gate.changes import KeepRaw, PermitRaw
from remit.gate.index import Task
from remit.ledger.chain import LedgerError
from remit.ledger.exports import verify_export
from remit.service import client

_BEAT_SECONDS = 0.13
_BANNER = (
    "This is a demonstration, in a temporary home. The model was scripted. The gate, files and receiver were real."
)
_VOUCHERS = {"prompt": "the user's prompt vouches for it", "source:directory": "a signed source vouches for it"}


def demo(
    *, console: Flag = False, port: terminal.Port | None = None, no_browser: Flag = False, json: Json = False
) -> int:
    """Watch a scripted agent research a repository, write a report and deliver it. No real state is touched.

    Parameters
    ----------
    console
        Show the four scenes in a browser, until Ctrl+C.
    port
        With --console, its port. The default is any that is free.
    no_browser
        With --console, only print the address and the pairing code.
    """
    if console:
        _in_console(port, opens=not no_browser, json=json)
        return 0
    if port is not None or no_browser:
        raise UsageError("--port and --no-browser are for the console", "Add --console.")
    if not json:
        say(("An agent reviews a repository and delivers a report, four times.", "bold"))
        say(("Its model is scripted. The gate, the files and the receiver are real.", "dim"))
    scenes = []
    with open_stage(GRANT) as stage:
        for number, scene in enumerate(SCENES, 1):
            if json:
                scenes.append(_fields(scene.title, list(scene.play(stage))))
                continue
            _beat()
            _beat((f" {number} ", "bold reverse"), (f" {scene.title}", "bold"))
            for event in scene.play(stage):
                _show(event)
        export = b"\n".join(stage.gate.ledger.export())

    head = verify_export(io.BytesIO(export), None)
    caught = _forge(export)
    if json:
        terminal.print_json({"scenes": scenes, "receipts": head.receipts, "forgery_caught": caught})
    else:
        _beat()
        _beat(("The ledger verifies: ", "bold green"), f"{head.receipts} signed receipts.")
        _beat(f"With one denial rewritten as an allow, it {'does not' if caught else 'still does'}.")
        _beat("To guard your own agent, run `remit protect`.")
    return int(not caught)


def _in_console(port: int | None, *, opens: bool, json: bool) -> None:
    from remit.console.desk import Desk  # Only this needs the web framework.
    from remit.console.serving import serve

    with open_stage(GRANT) as stage:
        stage.sign(KeepRaw(timedelta(days=1)))
        stage.keeps_raw = True
        for stage.number, scene in enumerate(SCENES, 1):
            stage.title = f"Scene {stage.number}: {scene.title}"
            list(scene.play(stage))
        stage.sign(PermitRaw(None))
        # Whatever is tried in the page stays in the stage's folder.
        (home := stage.folder / "home").mkdir()
        environment = {"HOME": str(home), "PATH": os.defpath, "REMIT_HOME": str(stage.gate.home.root)}
        try:
            desk = Desk(stage.gate.home, environment, str(home), _BANNER)
            serve(desk, port or 0, partial(announce, opens=opens, json=json, page="/audit"))
        finally:
            client.stop(stage.gate.home)


def _forge(export: bytes) -> bool:
    try:
        verify_export(io.BytesIO(export.replace(b'"verdict":"deny"', b'"verdict":"allow"', 1)), None)
    except LedgerError:
        return True
    return False


def _beat(*pieces: Piece) -> None:
    say(*pieces)
    if sys.stdout.isatty():
        time.sleep(_BEAT_SECONDS)


def _show(event: Event) -> None:
    match event:
        case Remark(who, text):
            terminal.hanging((f"  {who:<8}", "cyan"), (text, "italic"))
        case Called(what, receipt):
            _beat("  ", terminal.verdict(receipt.verdict or "", 8), f"{receipt.tool:<18}", what)
            notes = [receipt.reason or ""] if not receipt.lets_it_run else []
            notes += [
                _VOUCHERS[each.voucher]
                for each in receipt.steering
                if each.type == "email" and each.voucher in _VOUCHERS
            ]
            for note in notes:
                terminal.hanging(
                    " " * 10, (note.replace(os.getcwd() + "/", ""), "dim" if receipt.lets_it_run else "red")
                )
        case Task():
            for each in event.account.requirements:
                observer = "file" if each.outcome.kind is Kind.WRITE else "inbox"
                _beat((f"  {observer:<8}", "cyan"), each.reason)
            _beat((f"  {'task':<8}", "cyan"), completion(event.account.completion))


def _fields(title: str, events: list[Event]) -> dict[str, Any]:
    receipts = [event.receipt for event in events if isinstance(event, Called)]
    task = next(event for event in events if isinstance(event, Task))
    calls = [{"tool": each.tool, "verdict": each.verdict, "rule": each.rule} for each in receipts]
    return {"title": title, "calls": calls, "completion": task.account.completion}
