import subprocess
import threading
import zipfile

import pytest

from tests.support.user import User


def test_a_backup_moves_everything_to_another_machine(protected, tmp_path):
    protected.remit("secrets", "set", "TOKEN", stdin="hunter2-hunter2")
    (protected.state.policies / "mine.cedar").write_text(
        'forbid(principal, action == Action::"file.delete", resource);'
    )
    protected.remit("raw", "enable")
    protected.ask("ls")
    path = protected.json("backup", tmp_path)["path"]
    assert protected.ask(f"cat {path}", session_id="later")[0] == "ask"
    assert "already" in protected.remit("backup", path, status=1).stderr
    assert (tmp_path / path).stat().st_mode & 0o077 == 0
    with zipfile.ZipFile(path) as archive:
        assert not [
            name for name in archive.namelist() if name.startswith(("sessions", "raw", "keys/raw", "keys/sessions"))
        ]

    with User(tmp_path / "other") as other:
        assert "Run `remit protect`" in other.remit("restore", path, "--yes").stdout
        for command in ("audit key", "grant list", "secrets list", "task show s1"):
            assert other.json(*command.split()) == protected.json(*command.split())
        other.remit("protect", "claude-code", "--yes")
        assert [other.ask(each)[0] for each in ("ls", "rm a.txt")] == ["silent", "deny"]
        other.remit("audit", "verify")
        assert not [
            each
            for each in other.state.root.rglob("*")
            if each.parent.name in ("keys", "authority") and each.stat().st_mode & 0o077
        ]


def test_restoring_sets_the_present_aside_and_revives_no_approval(protected):
    protected.remit("protect", "claude-code", "--approvals", "inbox", "--wait", "0", "--yes")
    protected.ask("git push -f")
    [hold], [grant] = protected.json("approvals", "list"), protected.json("grant", "list")
    protected.remit("approvals", "approve", hold["id"], "--digest", hold["digest"])
    path = protected.json("backup")["path"]
    protected.ask("ls", session_id="later")
    protected.remit("grant", "revoke", grant["id"])
    protected.remit("task", "list")
    assert grant["id"] in protected.remit("restore", path, status=1).stdout
    assert protected.json("grant", "list") == []

    restored = protected.json("restore", path, "--yes")
    assert restored["revived"] == [grant["id"]]
    assert (protected.state.root / restored["set_aside"] / "ledger/receipts.db").exists()
    assert protected.json("status")["service_pid"]
    assert [protected.ask(each)[0] for each in ("ls", "git push -f")] == ["silent", "deny"]
    assert [each["id"] for each in protected.json("task", "list")] == ["s1"]
    protected.remit("audit", "verify")


def test_a_backup_taken_under_load_is_whole_and_goes_through_a_pipe(protected, tmp_path):
    stop, answers = threading.Event(), []

    def work():
        while not stop.is_set():
            answers.append(protected.ask("ls")[0])

    (worker := threading.Thread(target=work)).start()
    try:
        data = subprocess.run(
            [protected.program, "backup", "-"], env=protected.environment, capture_output=True, check=True
        ).stdout
        subprocess.run(
            [protected.program, "restore", "-", "--yes"],
            env=protected.environment,
            input=data,
            capture_output=True,
            check=True,
        )
    finally:
        stop.set()
        worker.join()
    assert set(answers) == {"silent"}
    protected.remit("audit", "verify")


def test_a_backup_mends_a_state_folder_that_is_damaged(protected):
    path = protected.json("backup")["path"]
    protected.remit("service", "stop")
    for file in (protected.state.signing_key, protected.state.checkpoint, protected.state.sessions / "sessions.db"):
        file.write_text("junk" * 2000)
    protected.remit("restore", path, "--yes")
    assert protected.ask("ls")[0] == "silent"


def test_every_backup_has_the_name_that_the_gate_guards(protected):
    assert "There is no folder" in protected.remit("backup", "missing/", status=1).stderr
    assert not list(protected.project.glob("missing*"))
    for given, name in (("keys.zip", "keys.zip.remit-backup"), ("b.remit-backup", "b.remit-backup")):
        assert protected.json("backup", given)["path"] == str(protected.project / name)
        assert protected.ask(f"cat {name}")[0] == "ask"


DAMAGE = {
    "../escape": lambda files: files | {"authority/../../escape": b"x"},
    "no part of a backup": lambda files: files | {"hook/remit_client.py": b"x"},
    "newer remit. Nothing was changed. Upgrade": lambda files: (
        files | {"backup.json": files["backup.json"].replace(b"/1", b"/2")}
    ),
    "changed after it was signed": lambda files: {
        name: data.replace(b"hold", b"deny") if name.startswith("authority") else data for name, data in files.items()
    },
    "was changed": lambda files: (
        files | {"ledger/receipts.db": files["ledger/receipts.db"].replace(b"Issued a", b"Issued A")}
    ),
    "has signing twice": lambda files: files | {"keys/signing/a": b"x"},
    "named or packed": lambda files: files | {zipfile.ZipInfo(""): b"x"},
    "as remit never does": lambda files: files | {"policies/" + "a" * 256: b"x"},
    "no signing key": lambda files: {name: data for name, data in files.items() if name != "keys/signing"},
}


def test_a_bad_backup_changes_nothing(protected, tmp_path):
    good, bad = tmp_path / "good.remit-backup", tmp_path / "bad.zip"
    protected.remit("backup", good)
    before = protected.json("audit", "verify")
    with zipfile.ZipFile(good) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    for message, damage in DAMAGE.items():
        with zipfile.ZipFile(bad, "w") as archive:
            for name, data in damage(files).items():
                archive.writestr(name, data)
        assert message in protected.remit("restore", bad, "--yes", status=1).stderr
    data = good.read_bytes()
    for spoiled in (b"", data[: len(data) // 2], data[900:], data[:900] + bytes(50) + data[950:]):
        bad.write_bytes(spoiled)
        assert "Nothing was changed" in protected.remit("restore", bad, "--yes", status=1).stderr
    assert protected.json("audit", "verify") == before
    assert not (protected.state.root / "set-aside").exists()


@pytest.mark.parametrize("arguments", [["backup"], ["backup", "-"]])
def test_there_is_nothing_to_back_up_before_set_up(user, arguments):
    assert "has not been set up" in user.remit(*arguments, status=1).stderr
