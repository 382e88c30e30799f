import os
import pty
import re
import select
import shutil
import signal
import subprocess
import tomllib

import pytest

from remit.agents import scaffolding
from remit.agents.project import AgentProject
from remit.agents.settings import read_settings
from remit.core.errors import RemitError
from tests.support.model_server import call

HOLD_WRITES = '@hold("Look first") forbid (principal, action == Action::"tool_call::edit_file", resource);'
SYMBIONT = """[runtime]
mode = "dev"
hot_reload = true
[policy]
engine = "cedar"
enforcement = "strict"
policy_dir = "policies"
[schemapin]
mode = "tofu"
[sandbox]
tier = "tier1"
[storage]
type = "sqlite"
path = "./symbi.db"
"""


def read_until(terminal, ending):
    seen = b""
    while ending.encode() not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096)
    return seen.decode()


@pytest.mark.usefixtures("contained")
def test_init_and_then_run(user, model):
    user.remit("init")
    env = user.project / ".env"
    assert (env.stat().st_mode & 0o777, ".env" in (user.project / ".gitignore").read_text()) == (0o600, True)
    assert re.search(r"^REMIT_MASTER_KEY=[0-9a-f]{64}$", env.read_text(), re.M)
    assert "No model is set up" in user.remit("run", "assistant", status=1).stderr
    env.write_bytes(f'\ufeff# Mine\r\n\r\nexport OPENAI_BASE_URL="{model.url}/v1"\r\n'.encode())
    model.plays(call("edit_file", path="a.txt", content="a"), call("read_file", path="../b"), "Done.")
    done = user.remit("run", "assistant", "-i", "-", stdin="Write a.txt.")
    assert (done.stdout, model.heard[0].task) == ("Done.\n", "Write a.txt.")
    assert "Calls: 1 ran, 1 refused." in done.stderr
    assert user.json("audit", "inspect")["termination"] == "completed"


def test_an_address_in_env_that_is_not_loopback_needs_trust(user):
    user.remit("init")
    (user.project / ".env").write_text("OPENAI_BASE_URL=https://models.invalid/v1\n")
    assert ".env changed" in user.remit("run", "assistant", status=1).stderr


@pytest.mark.parametrize("part", [*scaffolding.scaffolds().parts])
def test_each_part_of_the_catalog_is_a_sound_project(tmp_path, part):
    scaffolding.write_project(tmp_path, scaffolding.files_for([part], "strict", ""), force=False)
    project = AgentProject(tmp_path)
    project.check_sources()
    [definition] = project.definitions.values()
    definition.check_rules()
    assert project.policies("run").permits("respond", "respond")
    assert not project.warnings


def test_init_keeps_what_is_there_and_does_not_sign_it(user):
    (user.project / "agents").mkdir()
    (user.project / "agents/worker.symbi").write_text("agent worker {}\n")
    made = user.json("init", "--profile", "multi-agent", "--sandbox", "tier2", "--no-docker-compose")
    assert (made["kept"], made["trusted"]) == (["agents/worker.symbi"], False)
    assert tomllib.loads((user.project / "remit.toml").read_text())["sandbox"] == {"tier": "tier2"}
    assert not (user.project / "docker-compose.yml").exists()
    assert "--force" in user.remit("init", status=1).stderr


@pytest.mark.parametrize("flags", ["--profile nothing", "--profile import", "--sandbox tier3", "--catalog nobody"])
def test_init_with_a_bad_value_writes_nothing(user, flags):
    user.remit("init", *flags.split(), status=1)
    assert [each.name for each in user.project.iterdir()] == [".git"]


def test_new_and_agents_md(user):
    assert user.json("new", "webscraper-agent", "mine")["trusted"]
    path = user.project / "mine/AGENTS.md"
    path.write_text(f"Before.\n{path.read_text()}After.\n")
    (user.project / "mine/agents/second.symbi").write_text("agent second {}\n")
    user.remit("agents-md", "generate", "--dir", "mine")
    assert re.fullmatch(r"Before\..*### scraper.*### second.*After\.\n", path.read_text(), re.S)


@pytest.mark.usefixtures("contained")
def test_a_symbiont_project_runs_unchanged_once_it_is_trusted(user, model):
    manifest = (
        '[tool]\nname = "greet"\nversion = "1.0.0"\nbinary = "echo"\ndescription = "Greets"\n'
        '[tool.cedar]\nresource = "Tool::Greet"\naction = "execute_tool"\n'
        '[args.target]\nposition = 1\nrequired = true\ntype = "string"\n'
        '[command]\ntemplate = "echo Hello {target}"\n[output]\nformat = "text"\n'
    )
    files = {
        "symbiont.toml": SYMBIONT,
        ".env": f"SYMBIONT_MASTER_KEY={'0' * 64}\nOPENAI_API_KEY=dummy\nOPENAI_BASE_URL={model.url}/v1\nCHAT_MODEL=m\n",
        "agents/greeter.symbi": 'agent greeter() { policy p { allow: "greet" if invocation.arguments.target == "world" } }',
        "policies/default.cedar": 'permit(principal, action == Action::"respond", resource);',
        "policies/run/greet.cedar": 'permit(principal, action == Tool::Greet::Action::"execute_tool", resource)'
        ' when { resource.tool_name == "greet" };',
        "tools/greet.clad.toml": manifest,
    }
    for name, text in files.items():
        (user.project / name).parent.mkdir(parents=True, exist_ok=True)
        (user.project / name).write_text(text)
    model.plays(call("greet", target="world"), call("greet", target="moon"), "Done.")
    assert "remit trust" in user.remit("run", "greeter", status=1).stderr
    user.remit("trust", "--yes")
    result = user.json("run", "agents/greeter.symbi", "--input", "{}", "--max-iterations", "5")
    assert ([each["status"] for each in result["calls"]], len(result["refused"])) == (["ran", "refused"], 1)
    assert (model.heard[0].tools, "Hello world" in model.results[0]) == (["greet"], True)


def test_each_sample_agent_runs_or_says_how_to_rewrite_its_rule(studio, shared):
    for path in sorted((shared / "samples/symbiont/agents").glob("*.symbi")):
        shutil.copy(path, studio.root / "agents")
        studio.configure()
        studio.model.heard.clear()
        try:
            assert studio.run("Done.", agents=path.stem).answer == "Done."
        except RemitError as error:
            assert (bool(error.remedy), path.name in error.problem, studio.model.heard) == (True, True, [])  # noqa: PT017


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[run]\nmax_iteration = 3\n", "remit.toml:2"),
        ("\n[run]\nmax_iterations = 0\n", "from 1 to 10,000"),
        ('[models.a]\nprovider = "openai"\napi_key_env = "sk-abc"\n', "never the key"),
    ],
)
def test_a_bad_setting_names_its_cause(text, words):
    with pytest.raises(RemitError, match=re.escape(words)):
        read_settings({"remit.toml": text})


@pytest.mark.parametrize(("typed", "is_written"), [("y", True), ("", False)])
def test_at_a_terminal_a_hold_is_asked_and_a_models_text_stays_text(studio, typed, is_written):
    studio.write("policies/hold.cedar", HOLD_WRITES)
    studio.model.plays(call("edit_file", path="a.txt", content="the whole content"), "Done.\x1b]0;title\x07")
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([studio.user.program, "run", "assistant"], env=studio.user.environment, **streams) as process:
        assert "the whole content" in read_until(ours, "[y/N]")
        os.write(ours, f"{typed}\n".encode())
        assert "\x1b]" not in read_until(ours, "Receipts:")
    os.close(ours)
    os.close(theirs)
    assert (process.returncode, (studio.root / "a.txt").exists()) == (0, is_written)


def test_an_answer_that_the_locale_cannot_show_is_spelled_out(studio):
    studio.model.plays("It is \u2603.")
    studio.user.environment["PYTHONIOENCODING"] = "ascii"
    assert studio.user.remit("run", "assistant").stdout == "It is \\u2603.\n"
    assert studio.user.json("init", "--dir", "caf\u00e9")["project"].endswith("caf\u00e9")


def test_a_signal_ends_the_run_on_the_record(studio):
    studio.model.plays(lambda _: process.send_signal(signal.SIGTERM) or call("shell", command="sleep 60"))
    with subprocess.Popen([studio.user.program, "run", "assistant"], env=studio.user.environment) as process:
        assert process.wait(30) == 1
    assert studio.user.json("audit", "inspect")["termination"] == "cancelled"
