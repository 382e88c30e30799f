import asyncio
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from textual import events

from remit.core import times
from remit.core.errors import RemitError
from remit.core.text import visible
from remit.shell import review
from remit.shell.holds import Held, review_of
from remit.shell.lines import quoted, rows_of
from tests.support.model_server import Turn, call

TRICKS = "\x1b[2J\x1b[H\x1b]0;title\x07\x9b1A\r\u202eevil\u2028[bold red]x[/] [@click=app.quit]y[/]"


def held(**arguments):
    return Held("7", "pending", "a", "", times.now() + timedelta(minutes=1), "tool", "sha256:0", {}, ["why"], arguments)


def states(user):
    return [each["state"] for each in user.json("approvals", "list", "--all")]


async def test_a_hold_is_answered_only_once_all_of_it_was_shown(shell, studio, user):
    studio.write(
        "policies/hold.cedar", '@hold("Ask") forbid (principal, action == Action::"tool_call::edit_file", resource);'
    )
    studio.model.plays(call("edit_file", path="a.txt", content="\n".join(f"row {at}" for at in range(70))), "Done.")
    async with shell() as seat:
        seat.enter("/run assistant Write it.")
        await seat.until("1 held")
        await seat.press("ctrl+g", "a")
        await seat.until("Read it first")
        await seat.press("enter")
        await seat.until("to read first")
        await seat.press("end")
        await seat.until("row 69")
        await asyncio.sleep(2 * review.SETTLE_SECONDS)
        await seat.press("a", "d")
        assert "to read first" in seat.screen
        assert [each.state for each in seat.work.waiting] == ["pending"]
        await seat.decide("d")
        assert "A person refused this call" in await seat.done()
    assert states(user) == ["denied"]
    assert not (studio.root / "a.txt").exists()


async def test_keys_typed_early_or_held_down_or_pasted_do_not_answer(shell, monkeypatch):
    monkeypatch.setattr(review, "SETTLE_SECONDS", 3600)
    async with shell() as seat:
        early = events.Key("a", "a")
        asking = asyncio.create_task(seat.window.review(review_of(held(command="x"), "here")))
        await seat.until("approve once")
        view, now = seat.window.screen, events.Key("a", "a").time

        async def sent(event, moment):
            event.time = moment
            seat.window.post_message(event)
            await asyncio.sleep(0.05)
            return seat.window.screen is not view

        assert not await sent(early, early.time)
        assert not await sent(events.Paste("a"), now + 9000)
        # Each comes too soon after the one before.
        for moment in (3000, 6000, 9000):
            assert not await sent(events.Key("a", "a"), now + moment)
        await sent(events.Key("a", "a"), now + 13_000)
        assert await asking == "a"


async def test_nothing_that_an_agent_writes_reaches_the_terminal_as_a_control(shell, studio):
    studio.write(
        "policies/hold.cedar", '@hold("Ask") forbid (principal, action == Action::"tool_call::edit_file", resource);'
    )
    (studio.root / "notes.txt").write_text(TRICKS)
    forged = f"{TRICKS}\ndigest\n  sha256:{'0' * 64}\n{' ' * 74}a approve once"
    studio.model.plays(
        Turn(TRICKS, [("shell", {"command": "cat notes.txt; false"}), (TRICKS, {})]),
        lambda heard: Turn(heard.results[0], [("edit_file", {"path": "b.txt", "content": forged})]),
        "Done.",
    )
    async with shell((80, 30)) as seat:
        seat.enter("/run assistant Go.")
        await seat.until("1 held")
        screens = [seat.screen]
        await seat.open_hold()
        await seat.read()
        screens.append(seat.screen)
        await seat.press("escape", "escape", "escape")
        assert "Cancelled" in await seat.done()
    for screen in screens:
        assert screen.replace("\n", "").isprintable()
        assert r"\x1b[2J\x1b[H" in screen
        assert "[bold red]x[/]" in screen.replace("\n   ┊ ", " ").replace("\n ┊ ", " ")
    rows = screens[1].split("\n")
    assert [each for each in rows if "sha256:000" in each or "digest" in each] == [
        "   │ digest",
        f"   │   sha256:{'0' * 64}",
        " digest",
    ]
    assert [each[:5] for each in rows if "approve once" in each] == ["   ┊ ", " a ap"]


@given(st.text(st.characters() | st.sampled_from(" \n\x1b日\u0301"), max_size=300), st.integers(24, 100))
def test_folding_keeps_every_character_behind_the_bar(text, width):
    for shown, part in zip(quoted(text), text.split("\n"), strict=True):
        rows = ["".join(each for each, _ in row) for row in rows_of(shown, width)]
        assert [row[:2] for row in rows] == ["│ "] + ["┊ "] * (len(rows) - 1)
        assert "".join(row[2:] for row in rows) == visible(part)
        assert max(map(cell_len, rows)) <= width


def test_a_call_too_long_to_show_cannot_be_answered_here():
    with pytest.raises(RemitError, match="remit approvals show 7"):
        review_of(held(content="\n" * 30_000), "here")


async def test_a_hooks_hold_is_listed_and_approved(shell, user):
    user.remit("protect", "claude-code", "--yes", "--approvals", "inbox", "--wait", "60")
    async with shell() as seat:
        hook = asyncio.create_task(asyncio.to_thread(user.ask, "git push --force origin main"))
        await seat.open_hold()
        text = await seat.decide("a")
        assert "claude-code" in text
        assert "git push --force origin main" in text
        assert (await hook)[0] in ("allow", "silent")
    assert states(user) == ["uncertain"]


async def test_a_hold_that_was_answered_elsewhere_says_so(shell, studio, user):
    studio.tool("ping", "true", "human_approval = true")
    studio.permit_all()
    studio.model.plays(call("ping"), "Done.")
    async with shell() as seat:
        seat.enter("/run assistant Go.")
        await seat.open_hold()
        await asyncio.to_thread(user.remit, "approvals", "deny", seat.work.waiting[0].id)
        await seat.decide("a")
        await seat.until("was denied")
    assert states(user) == ["denied"]
