import asyncio
import contextlib
import inspect
import os
import time

import pytest

from remit.shell import review
from remit.shell.review import ReviewScreen
from remit.shell.window import Window
from tests.support.studio import Studio


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    asyncio.run(
        pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters})
    )
    return True


class Seat:
    """A person at the shell."""

    def __init__(self, window, pilot):
        self.window, self.work, self.press = window, window.work, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.window.screen._compositor.render_strips())

    @property
    def shown(self):
        return "\n".join(each.text for each in self.window.transcript.lines())

    async def until(self, condition):
        deadline = time.monotonic() + 60
        while not (condition in self.screen if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, f"{condition}\n{self.screen}\n{self.shown}"
            await asyncio.sleep(0.02)

    def enter(self, text):
        self._before = len(self.window.transcript.lines())
        assert self.work.submit(text)

    async def done(self):
        """Return what has been shown since the last line was entered."""
        await self.until(lambda: not self.work.tasks.doing)
        assert "The shell failed" not in self.shown
        return "\n".join(each.text for each in self.window.transcript.lines()[self._before + 2 :])

    async def say(self, text):
        self.enter(text)
        return await self.done()

    async def read(self):
        """Page through the view that opens, and return all of it."""
        await self.until(lambda: isinstance(self.window.screen, ReviewScreen) and "Esc" in self.screen)
        view = self.window.screen
        while not view.is_ready(time.monotonic()):
            await (self.press("space") if "to read first" in self.screen else asyncio.sleep(0.02))
        return "\n".join(each.text for each in view.review.lines)

    async def decide(self, key):
        text = await self.read()
        await self.press(key)
        return text

    async def open_hold(self):
        await self.until("held: Ctrl+G")
        await self.press("ctrl+g")
        await self.until("read it in full")
        await self.press("enter")
        await self.until("Hold ")


@pytest.fixture
def shell(user, monkeypatch):
    """Opens the shell in an empty folder, with no model."""
    # Not the real one, in which a run would leave the secrets of .env.
    monkeypatch.setattr(os, "environ", user.environment.copy())
    monkeypatch.setattr(review, "SETTLE_SECONDS", 0.05)
    monkeypatch.chdir(user.project)

    @contextlib.asynccontextmanager
    async def opened(size=(80, 24), resumed=None):
        window = Window(user.project, resumed)
        async with window.run_test(size=size) as pilot:
            while window.work is None:
                await asyncio.sleep(0.01)
            yield Seat(window, pilot)

    return opened


@pytest.fixture
def studio(user, model, contained, shell):
    return Studio(user, model)


@pytest.fixture
def blank(user, model, contained, shell):
    """A folder with nothing but the address of a model."""
    (user.project / ".env").write_text(f"OPENAI_BASE_URL={model.url}/v1\n")
    return user.project
