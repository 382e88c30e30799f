import pytest

from tests.knowledge.models import model_folder


def test_add_search_list_and_remove(user):
    pytest.importorskip("lancedb")
    user.environment["REMIT_MODELS"] = str(model_folder().parent)
    (user.project / "docs").mkdir()
    (user.project / "docs/pets.md").write_text("Dogs are welcome \x1b[2J on Fridays.\n")
    (user.project / "docs/.env").write_text("KEY=1\n")
    added = user.remit("knowledge", "add", "docs", "--label", "confidential")
    assert "Added 1 document (1 chunk)" in added.stdout
    assert "Skipped, credentials: docs/.env" in added.stdout
    assert added.stderr == ""
    shown = user.remit("knowledge", "search", "puppy", "-n", "1").stdout
    assert "docs/pets.md:1" in shown
    assert "confidential, outsider" in shown
    assert "\x1b" not in shown
    [source] = user.json("knowledge", "list")
    assert user.json("knowledge", "remove", "docs/pets.md") == [source]
    assert user.json("knowledge", "search", "puppy") == []
    receipts = user.remit("audit", "export").stdout
    assert "knowledge-add" in receipts
    assert "knowledge-remove" in receipts


def test_mistakes_change_nothing(user):
    assert "no file or folder" in user.remit("knowledge", "add", "absent", status=1).stderr
    assert "secret" in user.remit("knowledge", "add", ".", "--label", "secret", status=1).stderr
    user.remit("knowledge", "remove", status=2)
    assert "not in the knowledge base" in user.remit("knowledge", "remove", "absent", status=1).stderr
    assert not user.state.is_set_up
