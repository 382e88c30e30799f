"""Runs commands in a sandbox, with their output captured or passed on."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from remit.core.home import Home
from remit.sandbox import streams
from remit.sandbox.plan import Outcome, Plan
from remit.sandbox.running import start
from remit.sandbox.streams import Sink
from remit.sandbox.tier import SandboxError, Tier

_PIPES: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def run(home: Home, tier: Tier, plan: Plan, argv: Sequence[str], stdin: bytes = b"") -> Outcome:
    """Run a command to its end, and return what it printed."""
    out, errors = bytearray(), bytearray()
    try:
        source = subprocess.PIPE if stdin else subprocess.DEVNULL
        outcome = _piped(home, tier, plan, argv, source, stdin, (out.extend, errors.extend))
    except SandboxError as error:
        cause = "".join(errors.decode(errors="replace").strip().splitlines()[-1:])[:300].rstrip(".")
        raise SandboxError(f"{error.problem}: {cause}" if cause else error.problem, error.remedy) from None
    return replace(outcome, stdout=bytes(out), stderr=bytes(errors))


def run_attached(home: Home, tier: Tier, plan: Plan, argv: Sequence[str], sinks: tuple[Sink, Sink]) -> Outcome:
    """Run a command on this process's own input. At a terminal it gets one of its own, and only the first sink."""
    if not (os.isatty(0) and os.isatty(1)):
        return _piped(home, tier, plan, argv, None, b"", sinks)
    with (
        streams.pseudo_terminal() as (ours, theirs),
        streams.attached(ours),
        start(home, tier, plan, argv, theirs) as running,
    ):
        streams.pump(running, {ours: sinks[0]}, keyboard=0)
        running.process.wait()
    return running.outcome


def _piped(
    home: Home, tier: Tier, plan: Plan, argv: Sequence[str], source: int | None, feed: bytes, sinks: tuple[Sink, Sink]
) -> Outcome:
    with start(home, tier, plan, argv, _PIPES | {"stdin": source}) as running:
        pipes = [pipe.fileno() for pipe in (running.process.stdout, running.process.stderr) if pipe]
        streams.pump(running, dict(zip(pipes, sinks, strict=True)), feed)
        running.process.wait()
    return running.outcome
