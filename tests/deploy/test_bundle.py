import json
import tarfile
from pathlib import Path

import pytest

import remit
from remit.authority.terms import profile_text
from remit.automation import roster
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError, UsageError
from remit.deploy import contents, own_code
from remit.gate.changes import Issue, Revoke

SERVER = '[servers.notes]\ncommand = "python3"\nargs = ["servers/notes.py"]\nenv = { NOTES_TOKEN = "%s" }\n'
NOTES = '[tool]\nname = "notes"\nversion = "1"\ndescription = "Notes"\n[mcp]\nserver = "notes"\ntool = "list"\n[output]\nformat = "json"\n'


def test_it_holds_the_agent_its_delegates_and_their_tools(shop):
    shop.agent("lead", 'allow: ["greet", "delegate::helper"]')
    shop.agent("helper", 'allow: ["read_file"]')
    shop.write("agents/lead.md", "Be brief.")
    shop.write("agents/assistant.md", "Not for this bundle.")
    shop.write("policies/team.cedar", 'permit (principal, action == Action::"delegate::helper", resource);')
    shop.write("bin/greet", "#!/usr/bin/env ruby\n")
    shop.write("bin/other", "#!/bin/sh\n")
    shop.write("words.txt", "hello")
    shop.tool("greet", "bin/greet words.txt", '[filesystem]\nread = ["words.txt"]')
    shop.tool("other", "bin/other")
    shop.write(".remit/policies/tight.cedar", "permit (principal, action, resource);")
    made = shop.prepare(agent="lead")
    assert made.bundle.manifest.agents == ["lead", "helper"]
    signed = {
        "agents/helper.symbi",
        "agents/lead.md",
        "agents/lead.symbi",
        "bin/greet",
        "policies/default.cedar",
        "policies/team.cedar",
        "remit.toml",
        "tools/greet.clad.toml",
    }
    assert made.bundle.manifest.trusted.keys() == signed
    assert made.contents.files.keys() == signed | {"words.txt", ".remit/policies/tight.cedar"}
    assert b"--no-install-recommends bubblewrap ruby" in made.bundle.files["Dockerfile"]
    assert shop.prepare(agent="helper").bundle.manifest.agents == ["helper"]
    with pytest.raises(UsageError, match="Say which agent"):
        shop.prepare()


def test_only_the_policies_that_serving_uses_bring_a_delegate(shop):
    permit = 'permit (principal, action == Action::"delegate::helper", resource);'
    shop.agent("helper")
    shop.write("policies/run/team.cedar", permit)
    assert shop.prepare(agent="assistant").bundle.manifest.agents == ["assistant"]
    shop.write("policies/http-input/team.cedar", permit)
    assert shop.prepare(agent="assistant").bundle.manifest.agents == ["assistant", "helper"]
    assert contents.SURFACES == roster.SURFACES


def test_the_manifest_covers_every_file_and_remit_comes_from_the_bundle(shop, tmp_path):
    made = shop.prepare().bundle
    manifest = json.loads(made.files["bundle.json"])
    assert manifest["format"] == "remit-deployment/1"
    assert manifest["files"] == {name: digest_of(data) for name, data in made.files.items() if name != "bundle.json"}
    assert made.files["lib/remit/__init__.py"] == Path(remit.__file__).read_bytes()
    wanted = (made.files["requirements.txt"] + made.files["constraints.txt"]).decode().splitlines()
    assert not [line for line in wanted if line.startswith("remit")]
    assert {line.partition("=")[0] for line in wanted} >= {"dbos>", "dbos", "starlette"}
    for name in ("one.tar.gz", "two.tar.gz"):
        made.write(tmp_path / name)
    assert (tmp_path / "one.tar.gz").read_bytes() == (tmp_path / "two.tar.gz").read_bytes()
    with tarfile.open(tmp_path / "one.tar.gz") as archive:
        assert archive.getmember("start").mode == 0o755
    for taken in (tmp_path / "one.tar.gz", shop.root):
        with pytest.raises(RemitError, match="is there already"):
            made.write(taken)


def test_an_installed_remit_knows_its_dependencies_from_its_metadata(monkeypatch, tmp_path):
    monkeypatch.setattr(own_code, "_PACKAGE", tmp_path / "site-packages/remit")
    assert "cedarpy<5,>=4.12" in own_code.requirements([])
    assert set(own_code.requirements(["aws"])) - set(own_code.requirements([])) == {"botocore>=1.34"}


def test_a_project_that_is_untrusted_or_changed_is_refused(shop, tmp_path):
    shop.write("policies/default.cedar", "permit (principal, action, resource);", is_trusted=False)
    assert "policies/default.cedar changed since" in shop.user.remit("deploy", "local", "--plan", status=1).stderr
    shop.user.environment["REMIT_HOME"] = str(tmp_path / "other")
    assert "has not been trusted" in shop.user.remit("deploy", "local", "--output", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


def test_it_works_out_the_secrets_and_holds_none(shop):
    shop.only_http('[mail]\npassword = "env:SMTP_PASSWORD"')
    shop.write(
        ".env",
        "ANTHROPIC_API_KEY=the-model-key\nOPENAI_API_KEY=another-key\nANTHROPIC_MODEL=small\nCHAT_MODEL=unused\n",
    )
    shop.write("servers/notes.py", "pass\n")
    shop.write("mcp-config.toml", SERVER % "{_secret:notes-key}")
    shop.write("tools/notes.clad.toml", NOTES)
    shop.write(
        "agents/hooks.symbi", 'webhook pushes { path "/github" agent "assistant" secret "vault://hooks/github" }'
    )
    made = shop.prepare(secret=["EXTRA_TOKEN"])
    tools = {f"TOOLCLAD_SECRET_{each}" for each in ("TICKETS", "NOTES_KEY", "HOOKS_GITHUB")}
    assert made.needs.secrets.keys() == {"REMIT_API_TOKEN", "ANTHROPIC_API_KEY", "SMTP_PASSWORD", "EXTRA_TOKEN"} | tools
    assert made.bundle.manifest.variables == {"ANTHROPIC_MODEL": "small"}
    assert {"servers/notes.py", "mcp-config.toml", "agents/hooks.symbi"} <= made.contents.files.keys()
    assert not [name for name, data in made.bundle.files.items() if b"the-model-key" in data or name.endswith(".env")]


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("agents/assistant.md", "Hello.\nUse plain-old-words.", "assistant.md:2 holds the value of SHOP_PASSWORD"),
        ("agents/assistant.md", "ghp_" + "a1" * 18, "what looks like a secret"),
        ("docs/a.txt", 'api_key = "' + "9f" * 16 + '"', "docs/a.txt:1 holds what looks like a secret"),
        ("docs/a.txt", "postgres://shop:hunter@db.example.org/shop", "an address with a password"),
        ("docs/a.bin", "\0-----BEGIN OPENSSH PRIVATE KEY-----", "a private key"),
        ("docs/.env.production", "A=1", "a file of credentials"),
        ("docs/private/pay.csv", "1", "confidential or secret"),
        ("docs/assistant/memory.md", "A note", "an agent's memory"),
        ("agents/hooks.symbi", 'webhook w { path "/w" agent "assistant" secret "hunter" }', "webhook w is written out"),
        ("mcp-config.toml", SERVER % "hunter", "NOTES_TOKEN written out"),
    ],
)
def test_a_secret_is_refused_and_not_repeated(shop, name, text, says):
    shop.hosted('[data]\nconfidential = ["private/"]')
    shop.write(".env", "SHOP_PASSWORD=plain-old-words\n")
    shop.write("agents/assistant.symbi", 'agent assistant { }\nmemory notes { path "docs" }')
    shop.write(
        "docs/fine.py", 'token = read_token()\nmax_tokens = 100\nkey = os.environ["API_KEY"]\n"sk-learn-is-a-library"'
    )
    assert "docs/fine.py" in shop.prepare(include=[Path("docs")]).contents.files
    if name == "mcp-config.toml":
        shop.write("tools/notes.clad.toml", NOTES)
    shop.write(name, text)
    with pytest.raises(RemitError, match=says) as raised:
        shop.prepare(include=[Path("docs")])
    assert not [each for each in ("hunter", "plain-old", "a1a1", "9f9f") if each in str(raised.value)]


def test_includes_stay_in_the_project_and_within_the_limits(shop, tmp_path, monkeypatch):
    (tmp_path / "outside").write_text("x")
    shop.write("docs/a.txt", "a" * 5000)
    shop.agent("other")
    (link := shop.root / "docs/link").symlink_to(tmp_path / "outside")

    def refused(path, says):
        with pytest.raises(RemitError, match=says):
            shop.prepare(agent="assistant", include=[Path(path)])

    refused("docs", "leads out of the project")
    link.unlink()
    link.symlink_to("../.env")
    refused("docs", "a file of credentials")
    refused(".env", "a file of credentials")
    refused(tmp_path / "outside", "is not in")
    refused("agents", "does not use")
    monkeypatch.setattr(limits, "BUNDLE_BYTES", 4000)
    refused("docs/a.txt", "would be larger")
    monkeypatch.setattr(limits, "BUNDLE_FILES", 1)
    refused("docs", "more than 1 files")


def test_it_says_what_stays_behind(shop):
    stock = profile_text("agent").replace("[provenance]\n", "[provenance]\ntrust_project = true\n")
    [first] = shop.apply(Issue(stock, "agent", "symbi:assistant", str(shop.root)))
    assert shop.prepare().notes == []
    shop.apply(Revoke(first.id))
    assert "was revoked here" in shop.prepare().notes[0]
    shop.apply(Issue(profile_text("read-only"), "read-only", "symbi:assistant", str(shop.root)))
    (shop.user.state.policies / "mine.cedar").write_text(
        'forbid (principal, action == Action::"tool_call::shell", resource);'
    )
    shop.write("agents/other.symbi", 'agent other { }\nschedule daily { cron: "0 9 * * *", agent: "assistant" }')
    file, grant, policies = shop.prepare(agent="assistant").notes
    assert file.startswith("agents/other.symbi stays here")
    assert ".remit/grant.toml" in grant
    assert ".remit/policies/" in policies
    with pytest.raises(RemitError, match="for assistant, which is not in this bundle"):
        shop.prepare(agent="other")
