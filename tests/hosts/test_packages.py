"""The plugin packages, installed by the real hosts' own commands."""

import json

import pytest

from tests.support.jail import CHECKOUT, Jail
from tests.support.real_hosts import CLAUDE, GEMINI

INSTALL = {
    "claude-code": f"claude plugin validate {CHECKOUT}; claude plugin marketplace add {CHECKOUT}; claude plugin install remit@remit",
    "gemini-cli": f"echo y | gemini extensions install {CHECKOUT}/plugins/gemini-cli --consent",
}
SKILL = {"claude-code": ("Skill", {"skill": "remit:remit"}), "gemini-cli": ("activate_skill", {"name": "remit"})}


@pytest.mark.parametrize("name", ["hooks/remit-hook", "skills/remit/SKILL.md"])
def test_each_package_has_its_own_copy_of_the_same_file(name):
    assert (CHECKOUT / "plugins/claude-code" / name).read_text() == (CHECKOUT / "plugins/gemini-cli" / name).read_text()


@pytest.mark.parametrize("host", [CLAUDE, GEMINI], ids=lambda host: host.name)
def test_a_package_guards_with_no_other_step_and_never_doubles_a_hook(tmp_path, host):
    jail = Jail(tmp_path, host.install)
    for path, text in host.files.items():
        jail.write(path, text)

    def session(*script):
        return {"argv": host.argv("Go"), "script": script}

    _, told, check, _, _, receipts = jail.play(
        INSTALL[host.name],
        session(host.shell("touch ran-ordinary"), host.shell("touch ../ran-outside"), SKILL[host.name]),
        f"remit protect {host.name} --check --json",
        f"remit protect {host.name} --yes",
        session(host.shell("touch ran-both")),
        "remit audit list --json",
    )
    assert jail.markers() == {"ordinary", "both"}
    assert "remit" in told[2]
    assert json.loads(check)[0]["shown_to_block"]
    assert sum("ran-both" in json.dumps(each) for each in json.loads(receipts)) == 1


def test_without_the_command_a_package_denies_and_says_why(user):
    [[hook]] = (
        group["hooks"]
        for group in json.loads((CHECKOUT / "plugins/claude-code/hooks/hooks.json").read_text())["hooks"]["PreToolUse"]
    )
    user.environment["CLAUDE_PLUGIN_ROOT"] = str(CHECKOUT / "plugins/claude-code")
    result = user.run_hook(user.payload("ls"), command=hook["command"])
    assert (result.returncode, b"install the remit command" in result.stderr) == (2, True)
