"""The tools that one connection to a server offers now, and which of them the client may see."""

import asyncio
from typing import Any

from remit.mcp.messages import META_PREFIX, Message, as_table, lookalike
from remit.mcp.pins import Pins, name_of
from remit.mcp.upstream import Upstream


class Catalogue:
    def __init__(self, pins: Pins) -> None:
        self._pins = pins
        self._offered: dict[str, list[dict[str, Any]]] = {}
        self._is_whole = False
        self._version: object = None
        self._fetching = asyncio.Lock()
        self.withheld: dict[str, str] = {}
        # Whether a tool has been let go that the client has not been told of.
        self.has_grown = False

    def knows(self, tool: str) -> bool:
        return self._is_whole or tool in self._offered

    def schema(self, tool: str) -> dict[str, Any]:
        return as_table(self._offered.get(tool, [{}])[0].get("inputSchema"))

    def reason_to_withhold(self, tool: str) -> str | None:
        if tool in self.withheld:
            self.review()
        return self.withheld.get(tool) if tool in self._offered else self._pins.unlisted

    def expire(self) -> None:
        self._offered, self._is_whole, self.withheld = {}, False, {}

    def screened(self, answer: Message) -> Message:
        """Return an answer to `tools/list`, less the tools that are withheld."""
        if "result" not in answer.body:
            return answer
        tools = listed if isinstance(listed := answer.result.get("tools"), list) else []
        self._take(tools)
        kept = [each for each in tools if name_of(each) and each["name"] not in self.withheld]
        if len(kept) == len(tools) and tools is listed and not lookalike(answer.result, ["tools"]):
            return answer
        rest = {key: value for key, value in answer.result.items() if key.casefold() != "tools"}
        # A client must not keep this list once the change is accepted.
        return Message.of(answer.body | {"result": rest | {"tools": kept} | ({"ttlMs": 0} if "ttlMs" in rest else {})})

    async def fetch(self, upstream: Upstream, call: Message) -> None:
        """Ask the server itself, for a client that calls a tool from a list that it has kept."""
        async with self._fetching:
            if not self._is_whole:
                envelope = {key: value for key, value in call.meta.items() if key.startswith(META_PREFIX)}
                self._take(await upstream.list_tools(envelope))
                self._is_whole = True

    def review(self) -> None:
        """Look again at what is withheld, if the pins have changed."""
        before = set(self.withheld)
        if before and self._pins.version() is not self._version:
            self._take([each for name in before for each in self._offered[name]])
            self.has_grown |= before != set(self.withheld)

    def _take(self, tools: list[Any]) -> None:
        named = [each for each in tools if name_of(each)]
        offered: dict[str, list[dict[str, Any]]] = {}
        for each in named:
            offered.setdefault(each["name"], []).append(each)
        try:
            withheld = self._pins.screen(named)
        except BaseException:
            self.expire()  # Or a call would pass on the strength of an earlier list.
            raise
        self.withheld = {name: reason for name, reason in self.withheld.items() if name not in offered} | withheld
        self._offered |= offered
        self._version = self._pins.version()
