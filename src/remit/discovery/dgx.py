"""Looks at a machine that may be an NVIDIA DGX Spark. What is not seen is left empty."""

import contextlib
import platform
import re
import subprocess
from pathlib import Path

from msgspec import Struct

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.redaction import recordable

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
