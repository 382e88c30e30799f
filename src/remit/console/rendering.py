"""Fills in templates. Whatever a template prints is escaped, and has its invisible characters spelled out."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, Undefined
from markupsafe import Markup, escape

from remit.authority.terms import parse_terms
from remit.console.words import agent_title, scope_of, words
from remit.core import times
from remit.core.text import counted, visible
from remit.gate.summaries import summary, what

T = TypeVar("T")

ROWS = 50


class Slice(NamedTuple, Generic[T]):
    """One page of a list. `number` counts from 1."""

    items: Sequence[T]
    number: int
    pages: int
    total: int


def paged(items: Sequence[T], number: int) -> Slice[T]:
    pages = max(1, -(-len(items) // ROWS))
    number = min(max(number, 1), pages)
    return Slice(items[(number - 1) * ROWS : number * ROWS], number, pages, len(items))


def link(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def as_texts(arguments: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (name, value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))
        for name, value in arguments.items()
    ]


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("remit.console"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"counted": counted, "spell": times.spell, "number": "{:,}".format}
    environment.filters |= {"prose": _prose, "lines": _lines, "moment": _moment, "as_typed": _as_typed}
    environment.filters |= {"agent": agent_title, "summary": summary, "what": what}
    environment.globals |= {"link": link, "words": words(), "scope_of": scope_of, "terms_of": parse_terms}
    return environment


def render(template: str, /, **context: Any) -> str:
    return templates().get_template(template).render(context)


def _shown(value: object) -> object:
    return value if isinstance(value, Markup | Undefined) else "" if value is None else visible(str(value))


def _lines(text: str) -> Markup:
    """For a `pre`, in which line feeds and tabs may be themselves."""
    return escape("\n".join("\t".join(map(visible, line.split("\t"))) for line in text.split("\n")))


def _as_typed(text: str) -> Markup:
    """For a field whose content is sent back, and so must not be spelled out."""
    return escape(text)


def _prose(text: str) -> Markup:
    """remit's own messages mark commands with backticks."""
    parts = re.split(r"`([^`]+)`", visible(text))
    return Markup().join(Markup("<code>{}</code>").format(each) if at % 2 else each for at, each in enumerate(parts))


def _moment(when: datetime | str, form: str = "ago") -> Markup:
    """The page's script rewrites it for the reader's clock."""
    moment = datetime.fromisoformat(when) if isinstance(when, str) else when
    tag = Markup('<time datetime="{}" data-form="{}">{}</time>')
    return tag.format(moment.isoformat(timespec="milliseconds"), form, times.local(moment))
