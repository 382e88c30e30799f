"""Tells a file from a newer remit from a damaged one, so that nobody is told to repair it."""

import re

from remit.core.errors import UPGRADE, RemitError

# Each stored format begins with its name and version, as text or as the first field of its JSON.
_VERSION = re.compile(rb'(?:\{(?:"\w+":\{)?"format":")?remit-[a-z-]+/(\d{1,9})')


def refuse_newer(data: bytes, what: object, error: type[RemitError] = RemitError, known: int = 1) -> None:
    if (found := _VERSION.match(data)) and int(found[1]) > known:
        raise error(f"{what} was written by a newer remit", UPGRADE)
