"""Looks at a machine that may be an NVIDIA DGX Spark, and at its local model. What is not seen is left empty."""

import contextlib
import json
import platform
import re
import subprocess
import time
from pathlib import Path
from typing import Any

from msgspec import Struct

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.http import read_body
from remit.core.redaction import MASK, recordable

_PRODUCT = Path("/sys/class/dmi/id/product_name")


class Machine(Struct):
    product: str | None
    architecture: str
    system: str
    memory_bytes: int
    gpus: list[str] = []
    driver: str | None = None
    # The newest that the driver supports. A toolkit need not be installed.
    cuda: str | None = None
    gpu_problem: str | None = None

    @property
    def is_spark(self) -> bool:
        return bool(re.search(r"(?i)dgx[ _-]?spark", self.product or ""))


def look() -> Machine:
    import psutil

    product, system = None, f"{platform.system()} {platform.release()}"
    with contextlib.suppress(OSError):
        product = recordable(_PRODUCT.read_text(errors="replace").strip()) or None
    with contextlib.suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    machine = Machine(product, platform.machine(), system, psutil.virtual_memory().total)
    try:
        # A GB10 shares the machine's memory, so there is none of its own to ask about.
        rows = _nvidia_smi("--query-gpu=name,driver_version", "--format=csv,noheader")
        found = re.findall(r"(?m)^(.+), *(\d[\d.]*)\s*$", rows)
        machine.gpus, machine.driver = [recordable(name) for name, _ in found], found[0][1] if found else None
        cuda = re.search(r"CUDA Version: *(\d[\d.]*)", _nvidia_smi())
        machine.cuda, machine.gpu_problem = cuda and cuda[1], None if found else "nvidia-smi lists no GPU."
    except RemitError as error:
        machine.gpu_problem = str(error)
    return machine


def _nvidia_smi(*arguments: str) -> str:
    try:
        done = subprocess.run(
            ["nvidia-smi", *arguments], capture_output=True, stdin=subprocess.DEVNULL, timeout=limits.DGX_PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise RemitError(f"nvidia-smi did not answer in {limits.DGX_PROBE_SECONDS} seconds") from None
    except OSError:
        raise RemitError("nvidia-smi is not installed, or not on the PATH") from None
    text = done.stdout.decode(errors="replace")
    if done.returncode:
        why = recordable(" ".join((text or done.stderr.decode(errors="replace")).split())).rstrip(".")
        raise RemitError(f"nvidia-smi failed: {why or f'status {done.returncode}'}")
    return text


def listed_models(base: str, key: str) -> list[str]:
    try:
        return [str(each["id"]) for each in _ask(f"{base}/models", key)["data"]]
    except (KeyError, TypeError):
        raise RemitError("It answered, but not with a list of models", "Check the base URL.") from None


def infer(base: str, key: str, model: str) -> float:
    """Return how many seconds the model took to give some tokens."""
    began = time.monotonic()
    body = {"model": model, "max_tokens": 8, "messages": [{"role": "user", "content": "Say OK."}]}
    reply = _ask(f"{base}/chat/completions", key, body)
    with contextlib.suppress(LookupError, TypeError, AttributeError):
        # A model that reasons spends its first tokens on that.
        if any(map(reply["choices"][0]["message"].get, ("content", "reasoning", "reasoning_content"))):
            return time.monotonic() - began
    raise RemitError("It answered, but with no tokens")


def _ask(address: str, key: str, body: dict[str, Any] | None = None) -> Any:
    """No redirect is followed and no proxy is used, so only that address is contacted."""
    import httpx2

    seconds, headers = limits.DGX_PROBE_SECONDS, {"Authorization": f"Bearer {key}"} if key else {}
    deadline = time.monotonic() + seconds
    try:
        with (
            httpx2.Client(timeout=seconds, trust_env=False, follow_redirects=False, headers=headers) as client,
            client.stream("POST" if body else "GET", address, json=body) as answer,
        ):
            content = read_body(answer.iter_bytes(), "Its answer", limits.MIB, deadline)
    except httpx2.TimeoutException:
        raise RemitError(f"It did not answer in {seconds} seconds", "It may still be loading.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        why = str(error).replace(key, MASK) if key else str(error)
        raise RemitError(f"It could not be reached ({recordable(why)})") from None
    if answer.status_code != httpx2.codes.OK:
        raise RemitError(f"It answered with status {answer.status_code}")
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise RemitError("It answered, but not with JSON", "Check the base URL.") from None
