"""Takes one `tools/call` through the gate, to the server and back."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from remit.core import limits
from remit.core.errors import REPAIR, RemitError
from remit.gate.requests import Answer, Proposal
from remit.gate.wording import refusal_text
from remit.mcp import messages
from remit.mcp.catalogue import Catalogue
from remit.mcp.folders import Folders
from remit.mcp.guard import Guard
from remit.mcp.messages import Id, Message, as_table, failure, lookalike
from remit.mcp.upstream import NoAnswerError, Upstream
from remit.provenance.screening import without_secrets

Reply = Callable[[Message], None]

_POLL_SECONDS = 0.2
_UNFINISHED_CALLS = 100


class _Unfinished(NamedTuple):
    """An approved call for which the server wants more input. `state` is what the server will be given back."""

    proposal: Proposal
    arguments: dict[str, Any]
    state: Any


def fault_of(call: Message) -> str | None:
    """Say why this cannot be read as a call in only one way, if it cannot."""
    name, arguments = call.params.get("name"), call.params.get("arguments")
    if call.method != messages.CALL or call.id is None:
        return "a call is a request with an id, and its method is exactly tools/call"
    if not isinstance(name, str) or not name.isprintable() or not isinstance(arguments, dict | None):
        return "a call has a printable `name`, and its `arguments` are an object"
    if lookalike(call.params, ("name", "arguments")):
        return "a key differs from another only in letter case"
    if len(call.data) > limits.MCP_CALL_BYTES:
        return f"the call is larger than {limits.MCP_CALL_BYTES // limits.MIB} MiB"
    return None


def _observable(answer: Message) -> Any:
    """Return a result in the form that contracts describe: its structured content, or else its text."""
    content, structured = answer.result.get("content"), answer.result.get("structuredContent")
    texts = [as_table(each).get("text") for each in content] if isinstance(content, list) else []
    if isinstance(structured, dict):
        is_repeat = all(text and text in structured.values() for text in texts)
        return structured if is_repeat else structured | {"$content": content}
    if texts and structured is None and all(isinstance(text, str) for text in texts):
        return "\n".join(map(str, texts))
    return answer.body.get("result", answer.body.get("error"))


def _without(answer: Message, secrets: list[str]) -> Message:
    return Message.of(without_secrets(answer.body, secrets) | {"id": answer.id}) if secrets else answer


class Calls:
    def __init__(self, guard: Guard, catalogue: Catalogue, upstream: Upstream, folders: Folders | None) -> None:
        self._guard, self._catalogue, self._upstream, self._folders = guard, catalogue, upstream, folders
        # Calls that wait for the list of tools, or for a person.
        self.waiting: dict[Id, asyncio.Task[None]] = {}
        self.in_inbox: set[Id] = set()
        self._unfinished: dict[str, _Unfinished] = {}

    def take(self, request: Id, call: Message, reply: Reply) -> None:
        """`call` has no fault. Unless it must wait, it is judged and sent on before the next message is read."""
        try:
            is_known = self._catalogue.knows(call.params["name"])
            held = self._attempt(call, reply, None, may_wait=bool(self._guard.wait)) if is_known else None
        except Exception as error:  # noqa: BLE001 - a call that cannot be judged is denied, whatever the cause.
            self._deny(call, reply, error)
            return
        if held or not is_known:
            self.waiting[request] = asyncio.create_task(self._wait(request, call, reply, held))

    def cancel(self, request: Id) -> bool:
        """Say whether the call was still here, in which case the server never hears of it."""
        self.in_inbox.discard(request)
        task = self.waiting.pop(request, None)
        return task is not None and task.cancel()

    async def _wait(self, request: Id, call: Message, reply: Reply, held: Answer | None) -> None:
        try:
            if held is None:
                await self._list(call)
                held = self._attempt(call, reply, None, may_wait=bool(self._guard.wait))
            if held and (hold := held.receipt.hold):
                self.in_inbox.add(request)
                if await self._is_answered(hold):
                    await self._list(call)
                    self._attempt(call, reply, hold, may_wait=False)
                else:
                    reply(_refusal(call, refusal_text(held)))
        except NoAnswerError as error:
            reply(failure(request, messages.CONNECTION_CLOSED, error.problem))
        except Exception as error:  # noqa: BLE001 - as in `take`.
            self._deny(call, reply, error)
        self.waiting.pop(request, None)
        self.in_inbox.discard(request)

    async def _list(self, call: Message) -> None:
        if not self._catalogue.knows(call.params["name"]):
            await self._catalogue.fetch(self._upstream, call)

    async def _is_answered(self, hold: int) -> bool:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._guard.wait
        while self._guard.is_pending(hold) and not self._upstream.ending:
            if loop.time() >= deadline:
                return False
            await asyncio.sleep(_POLL_SECONDS)
        return True

    def _attempt(self, call: Message, reply: Reply, resumes: int | None, *, may_wait: bool) -> Answer | None:
        """Send the call on or refuse it, or else return the hold that it is to wait for."""
        if ending := self._upstream.ending:
            reply(failure(call.id, messages.CONNECTION_CLOSED, ending))  # Before an approval is spent on it.
            return None
        guard, tool, sent = self._guard, call.params["name"], call.params.get("arguments") or {}
        if name := lookalike(sent, as_table(self._catalogue.schema(tool).get("properties"))):
            raise RemitError(f"The argument `{name[:80]}` differs from another only in letter case")
        arguments = self._folders.resolved(sent, guard.path_arguments(tool)) if self._folders else sent
        proposal = guard.proposal(tool, arguments, resumes)
        if reason := self._catalogue.reason_to_withhold(tool):
            reply(_refusal(call, refusal_text(guard.withhold(proposal, reason))))
        elif earlier := self._continued(call, proposal):
            self._forward(call, earlier.arguments, reply, earlier.proposal, is_reserved=True)
        elif resumes is None and guard.was_decided(tool, sent, arguments):
            self._forward(call, arguments, reply, None, is_reserved=False)
        elif (answer := guard.decide(proposal)).verdict.lets_it_run:
            self._forward(call, answer.arguments or arguments, reply, proposal, is_reserved=bool(answer.receipt.hold))
        elif may_wait and answer.waits_in_inbox:
            return answer
        else:
            reply(_refusal(call, refusal_text(answer)))
        return None

    def _continued(self, call: Message, proposal: Proposal) -> _Unfinished | None:
        """A call that is sent again with the input that the server asked for is still the one that was approved."""
        earlier = self._unfinished.get(proposal.call.digest)
        is_reply = "inputResponses" in call.params or "requestState" in call.params
        if earlier and is_reply and call.params.get("requestState") == earlier.state:
            return self._unfinished.pop(proposal.call.digest)
        return None

    def _forward(
        self, call: Message, arguments: dict[str, Any], reply: Reply, proposal: Proposal | None, *, is_reserved: bool
    ) -> None:
        """With no `proposal`, it is the host's hook that observes the result."""

        def on_answer(answer: Message) -> None:
            if proposal is None or (is_reserved and answer.is_remits):
                reply(answer)  # With no word from the server, an approved call stays `uncertain`.
            elif is_reserved and answer.result.get("resultType") == "input_required":
                if len(self._unfinished) < _UNFINISHED_CALLS:
                    state = answer.result.get("requestState")
                    self._unfinished[proposal.call.digest] = _Unfinished(proposal, arguments, state)
                self._guard.observe_text("input_required", answer.result)
                reply(answer)
            else:
                failed = "result" not in answer.body or bool(answer.result.get("isError"))
                self._guard.observe(
                    proposal, _observable(answer), failed=failed, deliver=lambda found: reply(_without(answer, found))
                )

        if arguments != (call.params.get("arguments") or {}):
            call = call.with_params(arguments=arguments)
        self._upstream.request(call, on_answer, self._catalogue.schema(call.params["name"]))

    def _deny(self, call: Message, reply: Reply, error: Exception) -> None:
        # Only the type is given: the message may quote a secret from the call.
        problem = str(error) if isinstance(error, RemitError) else f"remit failed ({type(error).__name__}). {REPAIR}"
        self._guard.unreadable(problem.rstrip("."))
        reply(_refusal(call, f"remit denied this call. {problem}"))


def _refusal(call: Message, text: str) -> Message:
    """A tool's error reaches the model, which a protocol error may not."""
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    kind = {"resultType": "complete"} if messages.VERSION_KEY in call.meta else {}
    return Message.of({"id": call.id, "result": result | kind})
