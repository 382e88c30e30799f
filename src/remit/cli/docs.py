"""`remit docs`."""

import difflib
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from remit.cli.terminal import Json, print_document, print_json, say, table
from remit.core.errors import UsageError
from remit.core.extras import own_distribution


def docs(
    page: Annotated[str | None, Parameter(help="Its name. With none, the pages are listed.")] = None,
    /,
    *,
    json: Json = False,
) -> None:
    """Print a page of the manual, as Markdown."""
    pages = _installed_pages()
    if page is None:
        return _list({name: _read(path).partition("\n")[0].removeprefix("# ") for name, path in pages.items()}, json)
    # Pages link to each other by file name.
    name = page.lower().partition("#")[0].removeprefix("../").removeprefix("docs/").removesuffix(".md")
    if name not in pages:
        near = "".join(f"Did you mean {each}? " for each in difflib.get_close_matches(name, pages, 1))
        raise UsageError(f"The manual has no page named {page}", f"{near}`remit docs` lists them.")
    text = _read(pages[name])
    return print_json({"page": name, "text": text}) if json else print_document(text)


def _list(titles: dict[str, str], json: bool) -> None:
    if json:
        return print_json([{"page": name, "title": title} for name, title in titles.items()])
    table(titles.items())
    return say("Read one with `remit docs PAGE`.")


def _installed_pages() -> dict[str, Path]:
    """The installer chose the folder, and its record says which."""
    files = own.files if (own := own_distribution()) else None
    found = ((str(each).partition("share/doc/remit/")[2], each) for each in files or ())
    return dict(sorted((name.removesuffix(".md"), Path(each.locate())) for name, each in found if name.endswith(".md")))


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
