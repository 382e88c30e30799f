"""The command back end and the path through the gate, in a real sandbox."""

import hashlib
import json
import shutil
import threading
from pathlib import Path

import pytest

from remit.gate.admin import Admin
from remit.gate.changes import Approve, Refuse
from remit.gate.gate import Gate

pytestmark = pytest.mark.usefixtures("contained")

CEDAR = '[tool.cedar]\nresource = "Ops::Speak"\naction = "execute_tool"'
FILES = '[filesystem]\nread = ["{source}"]\ncreate = ["{to}"]\nmax_file_bytes = 100'


def script(shop, name, text):
    shop.write(name, f"#!/bin/sh\n{text}\n")


def test_a_call_is_decided_run_and_observed(shop):
    result = shop.command("printf '<%s>' {a} {b}", a="string", b="integer").run(a="two 'words'", b=3)
    envelope = result.envelope
    assert envelope["results"] == {"raw_output": "<two 'words'><3>", "exit_code": 0, "stderr": ""}
    assert envelope["output_hash"] == "sha256:" + hashlib.sha256(b"<two 'words'><3>").hexdigest()
    assert {"scan_id", "command", "duration_ms", "timestamp"} < envelope.keys()
    assert (envelope["status"], envelope["tool"], envelope["created_files"]) == ("success", "t", [])
    decision, observation = shop.receipts()[-2:]
    assert [str(each) for each in decision.effects] == ["tool.use t", "process.exec printf"]
    assert (observation.event, observation.decision) == ("ran", decision.id)


def test_a_refused_value_has_a_receipt_and_no_envelope(shop):
    result = shop.command("echo {a}", a="string").run(a="--version")
    assert (result.status, result.envelope, shop.receipts()[-1].rule) == ("denied", None, "tool.arguments")


@pytest.mark.parametrize(
    "name", ["tools/t.clad.toml", "toolclad.toml", "scope/scope.toml", "policies/a.cedar", "bin/run", "bin/parse"]
)
@pytest.mark.parametrize("change", ["edit", "remove"])
def test_nothing_runs_once_a_trusted_file_has_changed(shop, name, change):
    script(shop, "bin/run", "echo hello")
    script(shop, "bin/parse", "echo {}")
    shop.write("toolclad.toml"), shop.write("scope/scope.toml", "[scope]")
    shop.write("policies/a.cedar", "permit(principal, action, resource);")
    shop.add("[command]\ntemplate = 'bin/run'", output="format = 'json'\nparser = 'custom:bin/parse'")
    assert "has not been trusted" in shop.run().text
    assert (shop.toolbox.schemas(), shop.trust().run().status, len(shop.toolbox.schemas())) == ([], "success", 1)
    path = shop.root / name
    path.unlink() if change == "remove" else path.write_text(path.read_text() + "\n")
    assert shop.run().status == "denied"


def test_a_tool_sees_nothing_of_the_project_or_the_environment(shop, monkeypatch):
    monkeypatch.setenv("TOOLCLAD_SECRET_KEY", "hunter2-hunter2")
    shop.write("notes.txt", "private")
    script(shop, "look", f"cat {shop.root}/notes.txt notes.txt; ls {shop.bench.state.root}; env")
    output = shop.command("./look").output()
    assert "REMIT_SANDBOX=1" in output
    assert not any(word in output for word in ("private", "hunter2", "ledger", "PROXY"))


def test_failures_are_envelopes(shop):
    failed = shop.command("sh -c 'echo no >&2; exit 3'").run().envelope
    assert (failed["status"], failed["exit_code"], failed["stderr"]) == ("error", 3, "no\n")
    assert shop.receipts()[-1].event == "failed"
    assert "out of time" in shop.command("sleep 30", about="timeout_seconds = 1").run().envelope["error"]
    assert "printed too much" in shop.command("head -c 20000000 /dev/zero").run().envelope["error"]
    assert "not installed" in shop.command("no-such-program").run().text


def test_odd_output_reaches_the_model_as_plain_json(shop):
    script(
        shop, "odd", r"""printf '%s' '{"a": "\ud800\u001b", "b": 123456789012345678901234567890}'; printf '\377' >&2"""
    )
    result = shop.command("./odd", output="format = 'json'").run()
    assert (result.status, result.text.isascii(), json.loads(result.text)["results"]["a"]) == (
        "success",
        True,
        "\ud800\x1b",
    )


def test_nothing_runs_when_the_sandbox_cannot_start(shop, monkeypatch):
    shop.command(f"{shutil.which('touch')} {shop.root}/ran")
    monkeypatch.setenv("PATH", "/nowhere")
    assert "bwrap is not installed" in shop.run().envelope["error"]
    assert not (shop.root / "ran").exists()


def test_an_executor_gets_its_values_as_variables(shop):
    script(shop, "greet.sh", 'echo "$TOOLCLAD_ARG_WHO"')
    shop.add("[command]\nexecutor = 'greet.sh'", who="string")
    assert shop.trust().output(who="Ana Li") == "Ana Li\n"


def test_human_approval_covers_one_call_once(shop):
    shop.command("echo {a}", about="human_approval = true", a="string")
    held = shop.run(a="x")
    assert (held.status, held.envelope, held.answer.decision.rule) == ("held", None, "contract.approval")
    shop.approve(held)
    assert [shop.run(a=value).status for value in ("y", "x", "x")] == ["held", "success", "held"]
    again = shop.run(a="x")
    shop.bench.change(Refuse(again.answer.receipt.hold))
    assert shop.run(a="x").status == "denied"


def test_an_approval_does_not_carry_over_to_another_manifest(shop):
    shop.approve(shop.command("echo {a}", about="human_approval = true", a="string").run(a="x"))
    assert shop.command("echo other {a}", about="human_approval = true", a="string").run(a="x").status == "held"


def test_a_waiting_call_runs_when_it_is_approved(shop):
    def approve(answer):
        gate = Gate(shop.bench.state)
        Admin(gate, "test").apply(Approve(answer.receipt.hold, answer.receipt.digest))
        gate.close()

    shop.command("echo hi", about="human_approval = true")
    result = shop.toolbox.run(
        shop.caller(), "t", {}, wait=20, on_hold=lambda answer: threading.Timer(0.2, approve, [answer]).start()
    )
    assert (result.status, result.answer.decision.rule) == ("success", "approval")


def test_cedars_third_shape(shop):
    shop.write(
        "policies/a.cedar",
        """permit(principal, action == Ops::Speak::Action::"execute_tool", resource is Ops::Speak) when {
             resource.version == "1.0.0" && resource.contract_hash like "sha256:*" &&
             resource.call_fingerprint == context.invocation.fingerprint &&
             context.invocation.contract.risk_tier == "low" && !context.invocation.resolved.argv.contains("never") &&
             (context.invocation.arguments.a != "ask" || context.has_human_approval) };
           forbid(principal, action, resource == Ops::Speak::"t") when { context.tool_input.a == "no" };""",
    )
    shop.command("echo {a}", name="other", a="string")
    shop.command("echo {a}", about=CEDAR, a="string")
    assert [shop.run(a=value).status for value in ("yes", "never", "no", "ask")] == [
        "success",
        "denied",
        "denied",
        "held",
    ]
    assert shop.run("other", a="yes").status == "denied"


def test_a_manifest_is_a_contract_at_every_entry_point(shop):
    shop.write("toolclad.toml", "[types.box]\nbase = 'scope_target'")
    shop.command("dig {host}", host="box")
    effects = shop.bench.call("t", {"host": "example.org"}).receipt.effects
    assert [str(each) for each in effects] == ["tool.use t", "network.request example.org", "process.exec dig"]
    shop.bench.read_outsider()
    assert shop.bench.call("t", {"host": "example.org"}).decision.rule == "provenance.unvouched"
    shop.write("toolclad.toml", "[types.box]\nbase = 'string'")
    assert shop.bench.call("t", {}, session="new").decision.rule == "no-contract"


def test_declared_inputs_and_one_new_output(shop):
    shop.write("in/a.txt", "text")
    shop.command("cp {source} {to}", FILES, source="path", to="path")
    created = shop.run(source=str(shop.root / "in/a.txt"), to="out/b.txt").envelope["created_files"]
    assert created == [{"path": "out/b.txt", "bytes": 4, "sha256": hashlib.sha256(b"text").hexdigest()}]
    assert (shop.root / "out/b.txt").read_text() == "text"
    shop.write("big", "x" * 101), shop.write(".env", "A=1"), shop.write("../outside", "x")
    (shop.root / "link").symlink_to(shop.root.parent)
    for source, to in [
        ("in/a.txt", "out/b.txt"),
        ("big", "c"),
        ("in", "c"),
        ("link/outside", "c"),
        ("in/a.txt", "link/c"),
        ("in/a.txt", ".claude/settings.json"),
    ]:
        assert shop.run(source=source, to=to).status == "denied", (source, to)
    assert [shop.run(source=".env", to="c").status, shop.run(source="in/a.txt", to=".git/hooks/pre-commit").status] == [
        "held"
    ] * 2


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('head -c 101 /dev/zero > "$2"', "larger than 100"),
        ('echo a > "$2"; head -c 70000000 /dev/zero > other; sleep 20', "more than 64 MiB"),
        ('ln -s /etc/hostname "$2"', "regular file"),
        ('mkfifo "$2"', "regular file"),
        ("echo a > other", "did not create b"),
        ('echo a > "$2"; exit 1', "status 1"),
        ('chmod u+w "$1"; echo changed > "$1" && echo a > "$2"', "status"),
    ],
)
def test_a_bad_output_is_not_published(shop, text, problem):
    shop.write("a", "text"), script(shop, "work", text)
    envelope = shop.command("./work {source} {to}", FILES, source="path", to="path").run(source="a", to="b").envelope
    assert problem in envelope["error"]
    assert sorted(each.name for each in shop.root.iterdir()) == [".git", "a", "tools", "work"]
    assert (shop.root / "a").read_text() == "text"


def test_a_report_is_parsed_checked_and_kept(shop):
    script(shop, "work", """echo working; echo '{"n": "1"}' > "$1"; echo log > "$2/log" """)
    output = "format = 'json'\nenvelope = false\nschema = { required = ['m'], properties.n.type = 'integer' }"
    result = shop.command(
        "./work {_output_file} {_evidence_dir}",
        about="[tool.evidence]\noutput_dir = '{evidence_dir}/{scan_id}-t'",
        output=output,
    ).run()
    assert (result.content, len(result.envelope["schema_warnings"])) == ({"n": "1"}, 2)
    folder = Path(result.envelope["evidence_dir"])
    assert folder == shop.bench.state.root / "evidence" / f"{result.envelope['scan_id']}-t"
    assert "sha256:" + hashlib.sha256((folder / "output").read_bytes()).hexdigest() == result.envelope["output_hash"]
    assert (folder / "log").read_text() == "log\n"
    assert (folder / "envelope.json").read_text().startswith('{"format": "remit-envelope/1"')


def test_a_conditional_can_name_the_report(shop):
    script(shop, "work", 'echo printed; test -z "$1" || echo written > "$1"')
    shop.command("./work {_to}", """conditionals.to = { when = "a != ''", template = "{_output_file}" }""", a="string")
    assert [shop.output(), shop.output(a="x")] == ["printed\n", "written\n"]


def test_a_custom_parser_sees_only_the_output(shop, tmp_path, monkeypatch):
    shop.write("a", "text")
    parser = tmp_path / "parse"
    parser.write_text(f'#!/bin/sh\necho "{{\\"got\\": \\"$(cat "$1" a {shop.root}/a)\\"}}"\n')
    parser.chmod(0o755)
    shop.command("wc -c a", "[filesystem]\nread = 'a'", output=f"format = 'json'\nparser = 'custom:{parser}'")
    assert "SYMBIONT_TOOLCLAD_ALLOWED_PARSERS" in shop.run().text
    monkeypatch.setenv("SYMBIONT_TOOLCLAD_ALLOWED_PARSERS", f"/other:{parser}")
    assert shop.run().envelope["results"] == {"got": "4 a"}


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_network_is_only_what_a_value_in_scope_names(shop, server):
    url = f"http://{server.address}/a"
    shop.command("curl -sS {url}", url="url")
    assert "no scope/scope.toml" in shop.run(url=url).text
    shop.write("scope/scope.toml", "[scope]\ntargets = ['127.0.0.1']")
    assert json.loads(shop.trust().output(url=url))["path"] == "/a"
    assert shop.command(f"curl -sS {url}").run().status == "error"
    envelope = (
        shop.command(f"curl -sSf --noproxy '' {url} -A {{url}}", url="url")
        .run(session="s2", url="http://127.0.0.1:9/")
        .envelope
    )
    assert (envelope["refused_connections"], len(server.seen)) == ([server.address], 1)
    shop.grant(server.address)
    assert shop.command(f"curl -sS {url}").run().status == "success"
    shop.write("scope/scope.toml", "[scope]\nexclude = ['127.0.0.0/8']")
    assert (shop.trust().run().status, len(server.seen)) == ("error", 2)
