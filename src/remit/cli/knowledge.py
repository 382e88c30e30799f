"""`remit knowledge`."""

import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from remit.agents.project import knowledge_here
from remit.cli import terminal
from remit.cli.terminal import Flag, Json, say
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.labels import Label, Sensitivity
from remit.core.redaction import recordable
from remit.core.text import counted
from remit.gate import upkeep
from remit.knowledge.base import Added, Knowledge, Source
from remit.knowledge.hits import MOST_HITS

app = App(name="knowledge", help="Add documents that agents can search, and search them.")

Count = Annotated[
    int, Parameter(name=["--limit", "-n"], help="How many.", validator=validators.Number(gte=1, lte=MOST_HITS))
]

_EMPTY = "This project has no documents. Add some with `remit knowledge add PATH`."
_NAMES_SHOWN = 5


@app.command
def add(
    *paths: Path,
    label: Literal["public", "confidential", "secret"] = "public",
    trusted: Flag = False,
    json: Json = False,
) -> int:
    """Add text files, or the folders that hold them. A file that has changed is replaced.

    Parameters
    ----------
    paths
        Files and folders.
    label
        Only a local model may see confidential text. None may see secret text, so that is refused.
    trusted
        No outsider wrote any of it.
    """
    if not paths:
        raise UsageError("There is nothing to add", "Name a file or a folder.")
    if missing := [each for each in paths if not os.path.exists(each)]:
        raise RemitError(f"There is no file or folder {missing[0]}")
    chosen, whole = Label(Sensitivity(label), None if trusted else "a document in the knowledge base"), Added()
    with _opened() as (home, base):
        base.check_label(chosen)
        with upkeep.first_use_lock(home):
            pass
        for path in paths:
            # First, so that an addition that is cut short is on record too.
            _notice(home, "knowledge-add", path, _describe(chosen))
            report = base.add(path, chosen, _show_progress if sys.stderr.isatty() else None)
            for field in Added.__struct_fields__:
                getattr(whole, field).extend(getattr(report, field))
    terminal.print_json(whole) if json else _show_added(whole, chosen)
    return 0 if whole.added or whole.relabelled or whole.unchanged or whole.removed else 1


@app.command
def search(query: str, /, *, count: Count = 5, json: Json = False) -> None:
    """Find passages by their meaning and their words.

    Parameters
    ----------
    query
        Plain text, with no operators.
    """
    with _opened() as (_, base):
        hits = base.search(query, count)
        if json:
            terminal.print_json(hits)
            return
        if not hits:
            say("Nothing was found." if base.exists else _EMPTY)
    for position, hit in enumerate(hits):
        if position:
            say()
        say((f"{hit.source}:{hit.line}", "bold"), (f"  {hit.score:.2f}  {_describe(hit.label)}", "dim"))
        for line in hit.text.split("\n"):
            terminal.quote(line.expandtabs(4), "", "  │ ")


@app.command(name="list")
def list_sources(*, json: Json = False) -> None:
    """List this project's documents, and their labels."""
    with _opened() as (_, base):
        sources = base.sources()
    if json:
        terminal.print_json(sources)
    elif sources:
        rows = ((f"{each.chunks:,}", _describe(each.label), each.source) for each in sources)
        terminal.table(rows, ("CHUNKS", "LABEL", "SOURCE"))
    else:
        say(_EMPTY)


@app.command
def remove(
    source: str = "", /, *, everything: Annotated[Flag, Parameter(name="--all")] = False, json: Json = False
) -> None:
    """Take documents out of the knowledge base. The files stay.

    Parameters
    ----------
    source
        A file or a folder, by its path or as `remit knowledge list` names it.
    everything
        Every document.
    """
    if bool(source) == everything:
        raise UsageError("Name one source, or pass --all")
    with _opened() as (home, base):
        is_here = os.path.lexists(source) and all(each.source != source for each in base.sources())
        removed = base.clear() if everything else base.remove(os.path.abspath(source) if is_here else source)
        if home.is_set_up:
            _notice(home, "knowledge-remove", Path(source), _amount(removed))
    terminal.print_json(removed) if json else say(f"Removed {_amount(removed)}.")


@contextlib.contextmanager
def _opened() -> Iterator[tuple[Home, Knowledge]]:
    home = Home.locate()
    with contextlib.closing(Knowledge(home, *knowledge_here(home))) as base:
        yield home, base


def _notice(home: Home, event: str, path: Path, reason: str) -> None:
    upkeep.record_notice(home, event, recordable(os.path.abspath(path)), reason)


def _describe(label: Label) -> str:
    return f"{label.sensitivity}, {'outsider' if label.outsider else 'trusted'}"


def _amount(sources: list[Source]) -> str:
    return f"{counted(len(sources), 'document')} ({counted(sum(each.chunks for each in sources), 'chunk')})"


def _show_progress(done: int, total: int) -> None:
    print("\r\x1b[K" + (f"{done:,} of {total:,} files" if done < total else ""), end="", file=sys.stderr, flush=True)


def _show_added(report: Added, asked: Label) -> None:
    done = {"Added": report.added, "Relabelled": report.relabelled, "Unchanged:": report.unchanged}
    for verb, sources in done.items():
        if sources:
            say(f"{verb} {_amount(sources)}.")
    if report.removed:
        say(f"Removed {_amount(report.removed)} no longer in the folder.")
    reasons = defaultdict(list)
    for each in report.skipped:
        reasons[each.reason].append(each.source)
    for reason, names in reasons.items():
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        say((f"Skipped, {reason}: {', '.join(names[:_NAMES_SHOWN])}{more}", "yellow"))
    present = [each for sources in done.values() for each in sources]
    if higher := [each for each in present if each.label.sensitivity is not asked.sensitivity]:
        say(f"Still confidential: {_amount(higher)}. To make one public, remove it and add it again.")
    if not present and not report.removed:
        say("Nothing was added.")
    elif asked.outsider and (report.added or report.relabelled):
        say(("Agents will treat this as an outsider's text. If no outsider wrote it, add it with --trusted.", "dim"))
