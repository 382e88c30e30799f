"""Every later version must open what each release stored. Mend the code when one of these fails, never the fixture."""

import json
import re
import shlex
import sqlite3
import subprocess
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import remit
from remit.cli.main import run
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate import upkeep
from remit.secrets.local import LocalStore
from tests.formats import neutral
from tests.formats.furnish import simulated
from tests.support.fleet import TEAM, DevFleet
from tests.support.postgres import programs
from tests.support.production import Production

FIXTURES = sorted(path.parent for path in Path(__file__).parent.glob("*/facts.json"))
RUN = "00000000-0000-4000-8000-000000000001"


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
def fixture(request):
    return request.param


@pytest.fixture
def home(fixture, tmp_path):
    (tmp_path / "user").mkdir()
    subprocess.run(["tar", "--no-same-owner", "-xf", fixture / "home.tar.xz", "-C", tmp_path / "user"], check=True)
    return tmp_path / "user"


def column(rows, *names):
    return sorted(row[names[0]] if len(names) == 1 else tuple(row[name] for name in names) for row in rows)


def test_this_minor_version_has_one():
    assert remit.__version__.rpartition(".")[0] in [each.name.rpartition(".")[0] for each in FIXTURES]


def test_the_commands_read_the_state_folder(fixture, home, contained):
    facts = json.loads((fixture / "facts.json").read_text())
    task = facts["task"]
    commands = f"""audit verify; audit verify ../export.jsonl; audit verify ../extract.jsonl; grant list --all; intent list
        contract list; addresses list --all; secrets check DEPLOY_TOKEN; mcp pins; mcp list; approvals list; skills list
        session list --limit 100; task check {task}; raw show {task}; findings accepted; status; improve list; cron list
        audit inspect {RUN}; jobs list; jobs holds; keys list; fleet status; shell --list-sessions; explain 'touch x'
        agentpin issue assistant --audience example.org; hook ls; hook 'remit pause 1h'; doctor --repair
        restore ../saved.remit-backup --yes"""
    commands = [each.strip() for each in re.split("[;\n]", commands)]
    asked = json.dumps([facts["made"], [[*shlex.split(each), "--json"] for each in commands]])
    answers = dict(zip(commands, json.loads(neutral.run(home, "tests.formats.reading", asked)), strict=True))
    assert {command: answer for command, answer in answers.items() if answer[0]} == {}
    said = {command: json.loads(answer[1]) for command, answer in answers.items()}

    for command in ("audit verify", "audit verify ../export.jsonl"):
        assert facts["ledger"].items() <= said[command].items()
    assert (facts["ledger"]["pruned"] > 0, said["audit verify ../extract.jsonl"]["extract"]) == (True, True)
    assert {"coding", "read-only", "the Skill pdf-forms"} <= {each.get("origin") for each in said["grant list --all"]}
    assert [(each["id"], each["state"], "OPS-1042" in each["terms"]) for each in said["intent list"]] == [
        (task, "active", True)
    ]
    assert next(each["contract"] for each in said["contract list"] if each["tool"] == "mcp__mail__send")[
        "steering"
    ] == {"to": "email"}
    assert column(said["addresses list --all"], "value", "state") == [
        ("old@example.org", "revoked"),
        ("team@example.org", "active"),
    ]
    assert column(said["secrets check DEPLOY_TOKEN"], "name", "ok") == [("DEPLOY_TOKEN", True)]
    assert column(said["mcp pins"], "tool", "withheld") == [
        ("search_docs", "its definition has changed since it was pinned")
    ]
    assert column(said["mcp list"], "name", "wrapped") == [("docs", False), ("github", True)]
    assert {("Edit", "pending"), ("Bash", "pending"), ("Bash", "uncertain")} <= set(
        column(said["approvals list"], "tool", "state")
    )
    assert column(said["skills list"], "name") == ["pdf-forms", "release-notes", "tide-tables"]
    assert "tides.example.com" in next(
        each["outsider"] for each in said["session list --limit 100"] if each["id"] == "7c1e52a0-summary"
    )
    assert said[f"task check {task}"]["verdicts"] == {"allow": 4, "hold": 1, "deny": 1}
    assert "06:12 4.1 m\n18:40 3.9 m" in column(said[f"raw show {task}"], "text")
    assert column(said["findings accepted"], "reason") == ["It is a fixture"]
    assert [each["name"] for each in said["status"]["hosts"] if each["configured"]] == ["claude-code", "codex"]
    assert column(said["improve list"], "state", "after") == [("proposed", "Answer briefly.\n")]
    assert column(said["cron list"], "name", "timezone", "input") == [
        ("morning", "Europe/Paris", "Summarise yesterday.")
    ]
    assert column(said[f"audit inspect {RUN}"]["steps"], "tool", "state") == [("propose_change", "ran")]
    assert [(each["state"], each["result"] and each["result"]["answer"]) for each in said["jobs list"]] == [
        ("parked", None),
        ("succeeded", "Heard: Say hello."),
    ]
    assert column(said["jobs holds"], "arguments") == [{"path": "held.txt", "content": "x"}]
    assert column(said["keys list"], "name", "role") == [("reporting", "operator")]
    assert (said["fleet status"]["tenant"], column(said["fleet status"]["policies"], "name", "mode")) == (
        "blue",
        [("no-touch", "block")],
    )
    assert column(said["shell --list-sessions"], "name", "title") == [("first", "A greeting")]
    assert (said["explain 'touch x'"]["verdict"], said["explain 'touch x'"]["rule"].startswith("team:no-touch")) == (
        "deny",
        True,
    )
    assert said["agentpin issue assistant --audience example.org"]["urn"] == "urn:agentpin:example.com:assistant"
    assert (said["hook ls"][0], said["hook 'remit pause 1h'"][0]) == ("silent", "deny")
    assert "set-aside" not in str(said["doctor --repair"]["repairs"])
    assert said["restore ../saved.remit-backup --yes"]["receipts"] == facts["ledger"]["receipts"]


def test_every_record_receipt_and_secret_is_read(fixture, home):
    state, facts = Home(home / neutral.STATE), json.loads((fixture / "facts.json").read_text())
    kinds = {type(each).__struct_config__.tag for each in upkeep.read_authority(state).records}
    assert kinds >= {
        "grant", "exception", "intent", "binding", "context", "source", "contracts", "address", "trust", "pin",
        "acceptance", "raw-store", "raw-permit", "retention", "pause", "revocation",
    }  # fmt: skip
    with upkeep.open_ledger(state) as ledger:
        receipts = Counter(each.kind for each in ledger.newest_first())
    assert receipts.keys() == {"decision", "observation", "authority", "notice", "approval", "evidence"}
    assert LocalStore(state).get("shared", "DEPLOY_TOKEN") == "a throwaway value"
    assert receipts.total() == facts["ledger"]["receipts"]


def check_fleet(client, person):
    admin, owner, security, reviewer = (person("blue", *each) for each in TEAM.items())
    assert column(admin.items("/environments"), "name", "mode") == [("laptops", "enforce")]
    assert column(admin.items("/users"), "subject", "roles") == [("newcomer", ["auditor"])]
    assert column(owner.items("/assets", state="managed"), "name", "owner", "device_name") == [
        ("claude-code", "owner", "simulated")
    ]
    changes = security.items("/changes")
    assert column(changes, "name", "state") == [
        ("no-make", "proposed"),
        ("no-touch", "effective"),
    ]
    assert "simulated: claude-code is no longer guarded" in column(security.items("/findings"), "title")
    assert column(admin.items("/audit", action="change.approved"), "actor") == ["reviewer"]
    # A digest made then still fits, and a device that joined then is still known and still gets its policy.
    waiting = next(each for each in changes if each["state"] == "proposed")
    assert reviewer.post(f"/changes/{waiting['id']}/approve", digest=waiting["digest"])["state"] == "approved"
    [row] = admin.items("/devices", q="simulated")
    device = simulated(client, f".{row['fleet_key']}")
    device.id, device.sent = row["id"], row["sent"]
    assert len(device.beat().schedules) == 1
    assert [(each.name, each.mode, "touch" in each.cedar) for each in device.bundle.policies] == [
        ("no-touch", "block", True)
    ]


def test_the_fleet_opens_from_sqlite(home, user):
    user.environment["REMIT_HOME"] = str(home / neutral.STATE)
    with DevFleet(user) as fleet:
        check_fleet(fleet.client, fleet.person)


def test_the_fleet_opens_from_postgresql(fixture, user, postgres):
    url = postgres.new_database()
    subprocess.run(
        [programs() / "psql", "--set=ON_ERROR_STOP=1", "--file", fixture / "fleet.sql", url],
        check=True,
        capture_output=True,
    )
    with Production(user, url, signing_keys=neutral.throwaway("fleet-dev signing").hex()) as production:
        api = production.serve()
        production.start("worker")
        check_fleet(api.client, production.people(api))


def _next_version(data):
    changed = re.sub(rb"(remit-[a-z-]+)/1\b", rb"\1/99", data, count=1)
    assert changed != data
    return changed


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("keys/signing", "audit verify"),
        ("authority/g-*", "grant list"),
        ("checkpoint", "audit verify"),
        ("ledger/receipts.db", "audit verify"),
        ("sessions/sessions.db", "session list"),
        ("raw/raw.db", "raw status"),
        ("index/index.db", "task list"),
        ("secrets/store", "secrets list"),
        ("fleet/membership.json", "fleet sync"),
        ("improvements/*", "improve show {name}"),
        ("../../../export.jsonl", "audit verify {path}"),
        ("../../../saved.remit-backup", "restore {path} --yes"),
    ],
)
def test_a_newer_format_is_refused_by_name_and_left_alone(home, monkeypatch, capsys, pattern, command):
    monkeypatch.setenv("REMIT_HOME", str(home / neutral.STATE))
    path = next((home / neutral.STATE).glob(pattern))
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            manifest = archive.read("backup.json")
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("backup.json", _next_version(manifest))
    else:
        path.write_bytes(_next_version(path.read_bytes()))
    before = path.read_bytes()
    assert run([each.format(path=path, name=path.stem) for each in command.split()]) == 1
    printed = " ".join("".join(capsys.readouterr()).split())
    assert re.search("a (newer|later) remit", printed), printed
    assert ("--repair" in printed, path.read_bytes()) == (False, before)


@pytest.mark.parametrize("pattern", ["keys/signing", "authority/g-*", "checkpoint"])
def test_a_repair_does_not_take_a_newer_format_for_damage(home, pattern):
    state = Home(home / neutral.STATE)
    path = next(state.root.glob(pattern))
    path.write_bytes(_next_version(path.read_bytes()))
    with pytest.raises(RemitError, match=r"newer remit\. Upgrade remit\.$"):
        upkeep.require_repairable(state)
