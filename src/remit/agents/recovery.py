"""A circuit breaker for each tool, so that a model does not go on calling one that is down."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from remit.agents.settings import Recovery


@dataclass(slots=True)
class Breaker:
    """Closed, it lets every call through. Open, it lets none, and after a while a few, to see if the tool is back."""

    settings: Recovery
    clock: Callable[[], float] = time.monotonic
    _failures: int = 0
    _open_until: float | None = None
    _trials: int = 0

    def admits(self) -> bool:
        if self._open_until is None:
            return True
        return self.clock() >= self._open_until and self._trials < self.settings.half_open_max_calls

    def begin(self) -> None:
        self._trials += self._open_until is not None

    def abandon(self) -> None:
        """The call that began was refused, and so showed nothing."""
        self._trials = max(0, self._trials - 1)

    def end(self, *, is_fault: bool) -> None:
        if self._open_until == math.inf:
            return
        self._failures, self._trials = self._failures + 1 if is_fault else 0, 0
        is_open = self._failures >= self.settings.failure_threshold
        self._open_until = self.clock() + self.settings.recovery_timeout_seconds if is_open else None

    def open_for_good(self) -> None:
        self._open_until = math.inf


@dataclass(slots=True)
class Breakers:
    """`results` has the last good result of each call whose tool's strategy is `cached`."""

    results: dict[str, str] = field(default_factory=dict)
    _by_tool: dict[str, Breaker] = field(default_factory=dict)

    def of(self, tool: str, settings: dict[str, Recovery]) -> Breaker:
        if tool not in self._by_tool:
            self._by_tool[tool] = Breaker(settings.get(tool) or settings.get("default") or Recovery())
        return self._by_tool[tool]
