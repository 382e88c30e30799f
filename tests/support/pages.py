"""The manual's pages, and the blocks, commands and links in them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[2]
GUIDES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/guides/*.md"))]
PAGES = [
    *sorted(CHECKOUT.glob("*.md")),
    CHECKOUT / "llms.txt",
    *sorted(CHECKOUT.glob("docs/**/*.md")),
    *sorted(CHECKOUT.glob("plugins/**/*.md")),
]


@dataclass
class Block:
    """`note` is the text of an HTML comment that stands just before it."""

    language: str
    text: str
    note: str

    @property
    def commands(self):
        found, pending = [], ""
        for line in self.text.splitlines(keepends=True):
            pending += line
            if not line.endswith("\\\n") and _is_closed(pending):
                found, pending = [*found, pending.strip()], ""
        assert not pending, pending
        return list(filter(None, found))


class Page:
    def __init__(self, path):
        self.path, self.text = path, path.read_text()
        self._tokens = MarkdownIt("commonmark").enable("table").parse(self.text)

    @property
    def blocks(self):
        return [
            Block(token.info, token.content, before.content.strip("<!-> \n") * (before.type == "html_block"))
            for before, token in zip(self._tokens, self._tokens[1:], strict=False)
            if token.type == "fence"
        ]

    @property
    def spans(self):
        return [each.content for each in self._inline if each.type == "code_inline"]

    @property
    def links(self):
        return [
            each.attrs.get("href") or each.attrs["src"] for each in self._inline if each.type in ("link_open", "image")
        ]

    @property
    def anchors(self):
        """As GitHub makes them."""
        headings = (
            text
            for opening, text in zip(self._tokens, self._tokens[1:], strict=False)
            if opening.type == "heading_open"
        )
        titles = ("".join(each.content for each in heading.children) for heading in headings)
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}

    @property
    def _inline(self):
        return [child for token in self._tokens for child in token.children or ()]


def name_of(path):
    return str(path.relative_to(CHECKOUT))


def _is_closed(text):
    try:
        shlex.split(text, comments=True)
    except ValueError:
        return False
    return True
