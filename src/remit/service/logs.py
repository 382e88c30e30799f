"""The log of a server that runs in the foreground."""

import logging

from remit.core.redaction import redact
from remit.core.text import visible


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = redact(super().format(record))
        return "\n".join(map(visible, lines.split("\n"))) if record.exc_info else visible(lines)


def to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("remit").setLevel(logging.INFO)
    # It would log each socket's address, which can hold a key.
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
