"""The heavy parts, which are installed only on request."""

from importlib.util import find_spec

from remit.core.errors import RemitError


def require(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise RemitError(f"This needs the extra `{extra}`", f'In remit\'s source folder, run: pip install ".[{extra}]"')
