"""From an empty folder to an authored agent, a held call, an approval and a verified ledger."""

import shlex
import shutil
import subprocess
import tempfile
import time

import pytest

from tests.shell.drafts import FILES, play_the_story


async def test_under_the_pilot(shell, blank, model, user):
    play_the_story(model)
    async with shell((160, 50)) as seat:
        seat.enter("/spawn an agent that greets people")
        draft = await seat.read()
        assert "expected a capability" in model.heard[1].results[0]
        assert all(f"new {name}" in draft and not (blank / name).exists() for name in FILES)
        await seat.press("ctrl+s")
        assert "Saved and signed" in await seat.done()
        assert {name: (blank / name).read_text() for name in FILES} == FILES

        seat.enter("/run greeter Greet the world.")
        await seat.open_hold()
        [hold] = user.json("approvals", "list")
        assert hold["digest"] in await seat.decide("a")
        assert "│ Done: True" in await seat.done()
        assert "Whole" in await seat.say("/audit verify")
        assert "ran" in (told := await seat.say("/audit inspect"))
        assert '{"' not in told
    [approval] = [each for each in user.json("audit", "list") if each["kind"] == "approval"]
    assert (approval["channel"], approval["digest"]) == ("shell", hold["digest"])


class Tmux:
    def __init__(self, socket, user):
        self._command, self._user = ["tmux", "-u", "-f", "/dev/null", "-S", socket], user

    def __call__(self, *arguments):
        environment = self._user.environment | {"LANG": "C.UTF-8"}
        done = subprocess.run(
            [*self._command, *arguments], capture_output=True, text=True, env=environment, cwd=self._user.project
        )
        return done.stdout

    def enter(self, text):
        self("send-keys", "-l", text, ";", "send-keys", "Enter")

    def until(self, text, pressing=None):
        deadline = time.monotonic() + 60
        while text not in (screen := self("capture-pane", "-p")):
            assert time.monotonic() < deadline, screen
            if pressing:
                self("send-keys", pressing)
            time.sleep(0.7 if pressing else 0.05)
        return screen


@pytest.fixture
def tmux(user):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    # A socket's path has to be short.
    with tempfile.TemporaryDirectory() as folder:
        server = Tmux(f"{folder}/socket", user)
        yield server
        server("kill-server")


def test_in_a_real_terminal(tmux, blank, model, user):
    play_the_story(model)
    tmux(
        "new-session", "-d", "-x", "80", "-y", "24", f"{shlex.quote(str(user.program))} shell; echo status $?; read end"
    )
    tmux.until("/spawn DESCRIPTION")
    tmux.enter("/spawn an agent that greets people")
    tmux.until("to read first")
    tmux.until("save and sign", pressing="Space")
    tmux.until("Saved and signed", pressing="C-s")

    tmux.enter("/run greeter Greet the world.")
    tmux.until("1 held")
    tmux("send-keys", "C-g")
    tmux.until("read it in full")
    # Typed ahead, it must not answer.
    tmux("send-keys", "Enter", "a")
    screen = tmux.until("approve once")
    [hold] = user.json("approvals", "list")
    assert (hold["state"], hold["digest"] in screen) == ("pending", True)
    tmux.until("Done: True", pressing="a")

    # This command is given the terminal, and asks for itself.
    (skill := user.home / "tidy").mkdir()
    (user.home / ".claude").mkdir()
    (skill / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies prose.\n---\nKeep sentences short.\n")
    tmux.enter(f"/skills install {skill} --host claude-code")
    tmux.until("[y/N]")
    tmux.enter("y")
    tmux.until("Press Enter")
    tmux.enter("")
    tmux.until("`remit skills add` is done")

    tmux("send-keys", "C-d")
    [saved] = user.json("shell", "--list-sessions")
    assert f"remit shell --resume {saved['id'][:8]}" in tmux.until("status 0")
    assert (user.home / ".claude/skills/tidy/SKILL.md").exists()
    user.remit("audit", "verify")
