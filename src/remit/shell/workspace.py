"""The state of one shell, and the way from a typed line to its command."""

import asyncio
import contextlib
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.cells import cell_len

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.text import counted
from remit.shell import typed
from remit.shell.children import Children, printed
from remit.shell.completion import options_for
from remit.shell.conversations import Conversation, Conversations
from remit.shell.holds import PENDING, Inbox, Waiting
from remit.shell.inbox import LocalInbox
from remit.shell.lines import Line, Piece, hint, line, problem, table
from remit.shell.overview import Overview, look_at
from remit.shell.tasks import Tasks
from remit.tools.project import root_of

if TYPE_CHECKING:
    from remit.shell.remote import Remote
    from remit.shell.review import Review
    from remit.shell.saving import Edit
    from remit.shell.window import Window

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_ANNOUNCED = 3


class Workspace:
    def __init__(self, window: "Window", folder: Path, resumed: Conversation | None) -> None:
        self.window, self.transcript, self.tasks = window, window.transcript, Tasks()
        self.home, self.root = Home.locate(), root_of(folder)
        self.saved, self.children = Conversations(self.home, self.root), Children(self.root, os.environ)
        self.conversation = Conversation()
        self.overview: Overview = Overview()
        self.model: str | None = None
        self.remote: Remote | None = None
        self.drafted: tuple[Review, Sequence[Edit]] | None = None
        self.is_dsl, self.confirmed_addresses = False, ""
        self.exported = set[str]()
        self.waiting: list[Waiting] = []
        self.inbox_problem: Exception | None = None
        self._local, self._is_unsaved = LocalInbox(self.home), False
        self.look_at_project()
        self.resume(resumed) if resumed else self.say(*self._welcome())
        window.prompt.complete = lambda text: options_for(self, text)
        with contextlib.suppress(RemitError, OSError):
            window.prompt.past = self.saved.history()
        self._watching = asyncio.create_task(self._watch())

    @property
    def inbox(self) -> Inbox:
        return self.remote or self._local

    @property
    def placeholder(self) -> str:
        if self.is_dsl:
            return "Type .symbi source to check it. /dsl goes back"
        return (
            f"Ask {self.conversation.focus}" if self.conversation.focus else "Say what you want, or type / for commands"
        )

    def say(self, *lines: Line) -> None:
        if lines:
            self.transcript.add(*lines)

    def submit(self, text: str) -> bool:
        """Return whether the line was taken."""
        if not (text := text.strip()):
            return True
        try:
            if len(text) > limits.WORKSPACE_INPUT_CHARS:
                raise RemitError(
                    f"That is longer than {limits.WORKSPACE_INPUT_CHARS:,} characters", "Put it in a file."
                )
            self.tasks.check_room()
        except RemitError as error:
            self.say(*problem(error))
            return False
        entry = typed.read(text, is_dsl=self.is_dsl)
        first, *rest = entry.shown.split("\n")
        self.say(
            Line(), line((first, "bold"), lead=("> ", "bold cyan")), *(line((each, "bold"), lead="  ") for each in rest)
        )
        past = [each for each in self.window.prompt.past if each != entry.shown]
        self.window.prompt.past = [*past, entry.shown][-limits.WORKSPACE_HISTORY :]
        self.tasks.start(entry.title, self._carry_out(entry))
        return True

    def interrupt(self) -> bool:
        return bool(self.tasks.cancel())

    async def close(self) -> None:
        self._watching.cancel()
        if self.remote:
            self.remote.leave()
        await self.tasks.close()
        self.save()
        if self.remote:
            await self.remote.link.close()

    def resume(self, conversation: Conversation) -> None:
        self.window.clear()
        self.conversation, self.drafted = conversation, None
        self.say(
            *conversation.shown, Line(), hint(f"Resumed, with {counted(len(conversation.turns), 'turn')} remembered.")
        )

    def save(self) -> None:
        """A conversation is kept once it has a title, which its first run gives it."""
        try:
            if self.conversation.title:
                self.conversation.shown = self.transcript.lines()
                self.saved.save(self.conversation)
            self._is_unsaved = False
        except (RemitError, OSError) as error:
            if not self._is_unsaved:
                self.say(line(("This conversation is not being saved.", "yellow")), *problem(error))
            self._is_unsaved = True

    def look_at_project(self) -> None:
        self.overview = look_at(self.home, self.root, self.model)

    async def look_for_holds(self) -> None:
        inbox = self.inbox
        try:
            found, trouble = await inbox.waiting(), None
        except Exception as error:  # noqa: BLE001 - the watch must go on, and say that it cannot see.
            found, trouble = [], error
        if inbox is self.inbox:
            known = {each.id for each in self.waiting}
            self.waiting, self.inbox_problem = found, trouble
            for each in [each for each in found if each.state == PENDING and each.id not in known][:_ANNOUNCED]:
                self.say(
                    line(
                        each.summary,
                        (f"  Ctrl+G opens hold {each.short_id}", "yellow"),
                        lead=("  held      ", "bold yellow"),
                    )
                )

    async def remit(self, *arguments: str, stdin: str = "", variables: Mapping[str, str] = {}) -> int:
        """Run one of remit's commands, and show what it prints."""
        block = self.transcript.add()

        def show(text: str) -> None:
            self.transcript.rewrite(block, lambda: printed(text))

        return await self.children.run(
            arguments, show, stdin=stdin, variables=variables, columns=self.window.columns - 2
        )

    def status(self, width: int, *, is_scrolled: bool) -> Line:
        held, doing = sum(each.state == PENDING for each in self.waiting), list(self.tasks.doing.values())
        front = [each for each in doing if each.is_in_front]
        parts: list[Piece] = []
        if front:
            seconds = time.monotonic() - front[0].began
            parts.append((f"{_SPINNER[int(seconds * 8) % 10]} {front[0].title} {seconds:.0f}s, Esc stops", "cyan"))
        parts += [(f"{len(doing) - len(front)} in the background", "cyan")] * (len(doing) > len(front))
        parts += [("PgDn for more", "yellow")] * is_scrolled
        parts += [(f"attached to {self.remote.title}", "magenta")] if self.remote else []
        parts += [(f"{len(self.overview.unsigned)} unsigned: /trust", "yellow")] * bool(self.overview.unsigned)
        parts += [
            (self.overview.model, "dim") if self.overview.model else ("no model", "yellow"),
            (self.root.name, "dim"),
        ]
        right = (f" {held} held: Ctrl+G ", "bold reverse yellow") if held else ("Ctrl+G holds", "dim")
        right = ("holds cannot be read: Ctrl+G", "red") if self.inbox_problem else right
        left, room = list[Piece](), width - len(right[0])
        for text, style in line(*parts).body:
            if (size := cell_len(text) + 3) <= room:
                left, room = [*left, (text, style), "   "], room - size
        return line(*left, " " * room, right)

    async def _carry_out(self, entry: typed.Entry) -> None:
        try:
            with contextlib.suppress(RemitError, OSError):
                self.saved.history(entry.shown)
            self.look_at_project()
            if entry.is_worth_keeping and not self.conversation.title:
                self.conversation.title = " ".join(entry.shown.split())[:60]
            await entry.carry_out(self)
        except asyncio.CancelledError:
            self.say(hint("  Stopped."))
        except Exception as error:  # noqa: BLE001 - Textual would end every run, and print each frame's variables.
            self.say(*problem(error))
        self.look_at_project()
        self.save()

    async def _watch(self) -> None:
        while True:
            await self.look_for_holds()
            await asyncio.sleep(self.inbox.poll_seconds)

    def _welcome(self) -> list[Line]:
        found, steps = self.overview, []
        if found.unsigned:
            steps.append(("/trust", f"Read and sign {counted(len(found.unsigned), 'file')}. Nothing runs until then"))
        if found.agents:
            steps.append((f"/run {next(iter(found.agents))} TASK", "Run an agent"))
        steps.append(("/spawn DESCRIPTION", "Have the model draft an agent, for you to read and save"))
        steps += [("/init", "Start with a ready-made agent")] * (not found.files)
        steps.append(("/help", "List the commands and the keys"))
        lines = [hint(str(self.root)), Line(), *table([(f"  {name}", "cyan"), about] for name, about in steps)]
        if found.no_model:
            lines += [Line(), line((f"{found.no_model.problem}. ", "yellow"), found.no_model.remedy)]
        return lines + ([Line(), *problem(found.problem)] if found.problem else [])
