"""What holds for every command. The tests are made from the table, so a new command is covered as it is added."""

import json
import re
import shutil
import subprocess
import sys

import pytest

import remit
from remit.cli.commands import build_app
from remit.cli.main import run
from remit.cli.overview import COMMANDS
from remit.tools.project import root_of

# These pass on another program's output, or print a script.
WITHOUT_JSON = {
    "completion",
    "contain",
    "sandbox run",
    "mcp",
    "mcp proxy",
    "mcp serve",
    "service run",
    "service set-up",
}
EXTRAS = "alembic botocore cronsim dbos fastembed google grpc jwt keyring kubernetes lancedb mcp openshell opentelemetry psycopg qdrant_client sqlalchemy textual websockets"


def leaves(app, path=()):
    if app.default_command:
        yield " ".join(path), app.assemble_argument_collection(parse_docstring=True)
    for name in (name for name in app if not name.startswith("-")):
        yield from leaves(app[name], (*path, name))


@pytest.fixture(scope="module")
def commands():
    return dict(leaves(build_app()))


def test_every_command_that_reports_takes_json(commands):
    assert {
        name for name, arguments in commands.items() if not any("--json" in each.names for each in arguments)
    } == WITHOUT_JSON


def test_every_argument_that_is_shown_has_help(commands):
    shown = [
        (name, each) for name, arguments in commands.items() for each in arguments if each.show and not each.children
    ]
    # These repeat `remit chat connect`, as their heading says.
    bare = [
        (name, each.name)
        for name, each in shown
        if not each.parameter.help and not re.match(r"--(slack|teams|mm)\.", each.name)
    ]
    assert bare == []


def test_a_short_flag_means_one_thing(commands):
    pairs = {
        (each.names[1], each.names[0])
        for arguments in commands.values()
        for each in arguments
        if re.fullmatch(r"-\w", (*each.names, "")[1])
    }
    assert pairs == {
        ("-y", "--yes"), ("-i", "--input"), ("-p", "--port"), ("-c", "--content"), ("-n", "--limit"),
        # As in Symbiont, and in `tail`.
        ("-f", "--file"), ("-n", "--lines"), ("-f", "--follow"),
    }  # fmt: skip


def test_a_wrong_flag_is_wrong_usage(capsys):
    assert [run(each) for each in (["status", "--nonsense"], ["nonsense"], ["audit", "show"])] == [2, 2, 2]
    assert capsys.readouterr().out == ""
    assert [run(each) for each in (["run", "a", "hi"], ["audit", "--version"], ["stats"])] == [2, 2, 2]
    assert re.fullmatch(r"(remit: .* See `remit( \w+)? --help`\.\n){3}", capsys.readouterr().err)


def test_the_manual_is_installed(capsys):
    assert run(["docs", "--json"]) == 0
    assert {"page": "contracts", "title": "Contracts"} in json.loads(capsys.readouterr().out)
    for name, title in [("commands", "Commands"), ("docs/Commands.md#in-scripts", "Commands"), ("guides/guard", "")]:
        assert run(["docs", name]) == 0
        assert capsys.readouterr().out.startswith(f"# {title}")
    assert [run(["docs", each]) for each in ("contract", "../../../../pyvenv.cfg")] == [2, 2]
    assert "Did you mean contracts?" in capsys.readouterr().err


def test_symbionts_repl_has_a_pointer(capsys):
    assert run(["repl"]) == 2
    assert "`remit shell`" in capsys.readouterr().err


def test_help_never_runs_a_command(user):
    assert "Usage: remit addresses add" in user.remit("help", "addresses", "add", "email", "a@example.com", "--").stdout
    assert not user.state.root.exists()


def test_policies_that_are_not_read_are_pointed_out(user):
    user.remit("init")
    (user.project / "policies/eval").mkdir()
    (user.project / "policies/eval/a.cedar").write_text("forbid (principal, action, resource);")
    user.remit("trust", "--yes")
    assert "policies/eval/a.cedar is not read" in user.remit("run", "assistant", "-i", "a", status=1).stderr


def test_a_command_to_explain_needs_no_quotes(user):
    assert user.json("explain", "git", "push", "-f")["rule"] == "remote-history"


def test_what_a_new_builder_is_told(user):
    assert user.json("audit", "list") == []
    user.remit("init")
    assert 'Action::"tool_call::greet"' in user.remit("tools", "init", "greet").stdout
    manifest = user.project / "tools/greet.clad.toml"
    manifest.write_text(
        manifest.read_text().replace('binary = "greet"', 'binary = "echo"').replace("greet {", "echo {")
    )
    user.remit("trust", "--yes")
    assert 'Action::"tool_call::greet"' in user.remit("tools", "run", "greet", "--arg", "target=a", status=1).stderr
    user.remit("policy", "check")
    (user.project / "policies/mine.cedar").write_text('forbid (principal, action == Action::"file.wrte", resource);')
    assert "mine.cedar:1" in user.remit("policy", "check", status=1).stdout


def test_status_tells_of_mcp_servers(user):
    (user.project / ".mcp.json").write_text(
        json.dumps({"mcpServers": {"a": {"command": "cat"}, "b": {"command": "cat"}}})
    )
    user.remit("mcp", "wrap", "--server", "a", "--config", ".mcp.json", "--yes")
    assert user.json("status")["mcp_servers"] == {"a": True, "b": False}


def test_a_help_page_has_the_whole_description(capsys):
    run(["run", "--help"]), run(["skills", "scan", "--help"])
    assert capsys.readouterr().out.count("The exit status is") == 2


def test_the_first_page_lists_every_command_by_job(capsys):
    for arguments in ([], ["--help"], ["-h"], ["help"]):
        assert run(arguments) == 0
        page = capsys.readouterr().out
        assert re.findall(r"(?m)^  (\S+)", page) == [name for group in COMMANDS.values() for name, _, _ in group]
        assert max(map(len, page.splitlines())) <= 80
    assert run(["help", "audit", "verify"]) == run(["--version"]) == 0
    assert re.fullmatch(rf"(?s)Usage: remit audit verify.*\n{remit.__version__}\n", capsys.readouterr().out)


def test_the_first_page_loads_no_library():
    code = "import sys; before = set(sys.modules); from remit.cli.main import run; run([]); print(*set(sys.modules) - before)"
    loaded = (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.splitlines()[-1].split()
    )
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"remit"}


def test_with_json_a_person_is_spoken_to_on_standard_error(user):
    done = user.remit("protect", "claude-code", "--json", status=1)
    assert (done.stdout, "PreToolUse" in done.stderr, "--yes" in done.stderr) == ("", True, True)
    assert (
        json.loads(user.remit("intent", "example", "--json").stdout)["terms"] == user.remit("intent", "example").stdout
    )


@pytest.mark.parametrize(
    "command", ["addresses remove", "intent revoke", "contract revoke", "session revoke", "findings revoke"]
)
def test_a_mistaken_id_does_not_end_a_grant(user, command):
    grant = user.json("grant", "issue")["id"]
    assert f"{grant} is not the id of" in user.remit(*command.split(), grant, status=1).stderr
    assert [each["state"] for each in user.json("grant", "list")] == ["active"]


def script_for(shell, folder):
    """As a base install makes it, with none of the extras."""
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    code = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS.split()})); from remit.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", code, "completion", shell], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    (folder / "_cyclopts_remit").write_text(done.stdout)
    return folder / "_cyclopts_remit"


LINES = {
    "remit unpro": "unprotect",
    "remit audit ver": "verify",
    "remit grant issue --prof": "--profile",
    "remit protect --mode au": "audit_only",
}


def test_completion_in_bash(tmp_path):
    ask = 'source "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _remit; echo "${COMPREPLY[@]}"'
    script = script_for("bash", tmp_path)
    assert {
        line: subprocess.check_output(["bash", "-c", ask, script, line], text=True).strip() for line in LINES
    } == LINES


def test_completion_in_fish(tmp_path):
    ask = [
        "fish",
        "--no-config",
        "-c",
        "function remit; end; source $argv[1]; complete -C $argv[2]",
        script_for("fish", tmp_path),
    ]
    assert {
        line: subprocess.check_output([*ask, line], text=True).partition("\t")[0].strip() for line in LINES
    } == LINES


def test_completion_in_zsh(tmp_path):
    """zsh completes only at a terminal, so one is made, and each finished line goes to a stand-in for remit."""
    script_for("zsh", tmp_path)
    set_up = f"fpath=({tmp_path} $fpath); autoload compinit; compinit -uD; zstyle ':completion:*' insert-tab false; remit() {{ print -r -- ${{@[-1]}} >> {tmp_path}/said }}\n"
    typed = set_up + "".join(f"{line}\t\n" for line in LINES) + "exit\n"
    drive = 'zmodload zsh/zpty; zpty z zsh -fi; zpty -wn z "$1"; zpty -r z > /dev/null'
    subprocess.run(["zsh", "-fc", drive, "zsh", typed], timeout=60, env={"PATH": "/usr/bin:/bin", "TERM": "xterm"})
    assert (tmp_path / "said").read_text().split() == list(LINES.values())


def test_a_project_with_no_repository_is_found_from_its_own_folders(user):
    folder = user.home / "bots"
    user.remit("init", "--dir", folder)
    assert [root_of(folder / each) for each in ("agents", "policies/run", "other")] == [
        folder,
        folder,
        folder / "other",
    ]
