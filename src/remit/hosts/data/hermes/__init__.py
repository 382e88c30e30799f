"""remit's plugin for Hermes. `remit protect` wrote this file, and `remit unprotect` removes it.

It runs inside Hermes, so it uses only the standard library. Hermes runs the tool if `_before` raises, so it never does.
"""

import contextlib
import importlib
import json
import logging
import os
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

_REPAIR = "Ask the user to run `remit doctor --repair` in a terminal."
# Anyone can write to an agent through these.
_OPEN_PLATFORMS = ("webhook", "msgraph_webhook", "email")
_MOST_REMEMBERED = 4096

# Sub-agents, scripts and compressed conversations have ids of their own. Each leads to the session that began it.
_sessions: dict[str, str] = {}
# What was decided about a call that is under way, by `_key`.
_blocked: dict[object, bool] = {}
_arguments: dict[object, Any] = {}
_results: dict[object, str] = {}
_lock = threading.Lock()


def register(ctx: Any) -> None:
    can_rewrite = hasattr(ctx, "register_middleware")
    ctx.register_hook("pre_tool_call", lambda **event: _before(event, can_rewrite=can_rewrite))
    ctx.register_hook("post_tool_call", _after)
    ctx.register_hook("transform_tool_result", lambda **event: _results.pop(_key(event), None))
    ctx.register_hook("pre_llm_call", _prompted)
    ctx.register_hook("subagent_start", _delegated)
    if can_rewrite:
        ctx.register_middleware("tool_execution", _execute)


def _before(event: dict[str, Any], *, can_rewrite: bool) -> dict[str, str] | None:
    try:
        reply = _ask("PreToolUse", event, _call(event) | {"can_rewrite": can_rewrite})
        _blocked.pop(_key(event), None)
        _arguments.pop(_key(event), None)
        if reply.get("allow") is True:
            if reply.get("arguments") is not None:
                _keep(_arguments, _key(event), reply["arguments"])
            if reply.get("notice"):
                logging.getLogger("remit").warning("%s", reply["notice"])
            return None
        message = str(reply.get("reason") or f"remit denied this call, because its hook gave no answer. {_REPAIR}")
    except Exception as error:  # noqa: BLE001 - Hermes would run the tool.
        message = f"remit denied this call, because its plugin failed ({type(error).__name__}). {_REPAIR}"
    with contextlib.suppress(Exception):
        _keep(_blocked, _key(event), True)
    return {"action": "block", "message": message}


def _execute(next_call: Callable[[Any], Any], **event: Any) -> Any:
    return next_call(_arguments.pop(_key(event), event["args"]))


def _after(**event: Any) -> None:
    """Hermes reports the calls that were blocked as well."""
    if _blocked.pop(_key(event), False):
        return
    failure = {"error": event.get("result") or "blocked"} if event.get("status") == "blocked" else {}
    reply = _ask("PostToolUse", event, _call(event) | {"tool_response": event.get("result")} | failure)
    if isinstance(reply.get("result"), str):
        _keep(_results, _key(event), reply["result"])


def _prompted(**event: Any) -> None:
    platform, message = event.get("platform"), event.get("user_message")
    if isinstance(message, list):
        message = "\n".join(str(part.get("text", "")) for part in message if isinstance(part, dict))
    if event.get("session_id") not in _sessions:
        is_new = event.get("is_first_turn") is not False and platform != "subagent"
        _ask("SessionStart", event, {"source": "startup" if is_new else "resume"})
    source = "outsider" if platform in _OPEN_PLATFORMS else "agent" if platform == "subagent" else "user"
    _ask("UserPromptSubmit", event, {"prompt": message, "source": source})


def _delegated(parent_session_id: str = "", child_session_id: str = "", **_: Any) -> None:
    if parent_session_id and child_session_id:
        _keep(_sessions, child_session_id, _sessions.get(parent_session_id, parent_session_id))


def _ask(name: str, event: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    hook = json.loads(Path(__file__).with_name("hooks.json").read_bytes())[name]
    payload = {"hook_event_name": name, "session_id": _session(event), "cwd": _folder(event)} | fields
    done = subprocess.run(
        ["/bin/sh", "-c", hook["command"]],
        input=json.dumps(payload, default=str).encode(),
        capture_output=True,
        timeout=hook["seconds"],
    )
    return dict(json.loads(done.stdout)) if done.stdout else {"reason": done.stderr.decode(errors="replace").strip()}


def _call(event: dict[str, Any]) -> dict[str, Any]:
    return {
        "tool_name": event["tool_name"],
        "tool_input": event.get("args") or {},
        "tool_use_id": event.get("tool_call_id"),
    }


def _session(event: dict[str, Any]) -> str:
    own, task = event.get("session_id") or "", event.get("task_id") or ""
    # With no session id at all, the task is that of a script. With a new one, the conversation was just compressed.
    is_same_turn = "tool_name" in event
    session = _sessions.get(own) or (is_same_turn and _sessions.get(f"task {task}")) or own or task or "unknown"
    for name in filter(None, (own, task and f"task {task}")):
        _keep(_sessions, name, session)
    return str(session)


def _folder(event: dict[str, Any]) -> str:
    """Its terminal keeps its folder between calls, and relative paths follow that."""
    with contextlib.suppress(ImportError):
        return str(importlib.import_module("tools.file_tools")._resolve_base_dir(event.get("task_id") or "default"))
    return os.getcwd()


def _key(event: dict[str, Any]) -> object:
    """A call that a script makes has no id, and stays in one thread."""
    return event.get("session_id"), event.get("tool_name"), event.get("tool_call_id") or threading.get_ident()


def _keep(table: dict[Any, Any], key: object, value: object) -> None:
    with _lock:
        table.pop(key, None)
        table[key] = value
        if len(table) > _MOST_REMEMBERED:
            del table[next(iter(table))]
