import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.labels import Label, Sensitivity
from remit.knowledge.cleaning import masked, plain
from remit.knowledge.memory import UNSIGNED, Memory
from tests.knowledge.models import model_folder

WEB = Label(outsider="the web")
CONFIDENTIAL = Label(Sensitivity.CONFIDENTIAL)
MARKUP = ["\n", "\r", "\r\n", "> ", "## 2030-01-01 00:00:00 UTC", "<!-- remit-memory/1 {} -->", "-->", "# Memory", "- ", "\u2028", "\x85", "\ufeff", "\u0301", " "]  # fmt: skip
TEXTS = st.lists(st.sampled_from(MARKUP) | st.text(max_size=6), max_size=12).map("".join)


@pytest.fixture
def opened(home, root):
    return lambda agent="scout", path="data", project=root: Memory(home, project, path, agent, timedelta(days=90))


@pytest.fixture
def memory(opened):
    return opened()


@pytest.fixture
def file(root):
    return root / "data/scout/memory.md"


def latest(memory):
    return [(each.text, each.label) for each in memory.recall("", 100)][::-1]


@settings(max_examples=100)
@given(st.lists(st.tuples(TEXTS, st.none() | TEXTS.map("from {}.".format)), min_size=1, max_size=3))
def test_no_text_breaks_out_of_its_entry(memory, file, written):
    file.unlink(missing_ok=True)
    expected = []
    for text, outsider in written:
        if kept := plain(masked(plain(text))).strip():
            memory.remember(text, Label(outsider=outsider))
            expected.append((kept, Label(outsider=outsider and plain(outsider[: limits.NAME_CHARS]))))
    assert latest(memory) == expected


@settings(max_examples=100)
@given(st.data())
def test_no_edit_improves_a_label(memory, file, data):
    file.unlink(missing_ok=True)
    memory.remember("salary\n\nninety", CONFIDENTIAL | WEB)
    content = file.read_text()
    start = data.draw(st.integers(0, len(content)))
    file.write_text(content[:start] + data.draw(TEXTS) + content[start + data.draw(st.integers(0, 60)) :])
    assert all(label.outsider and label.sensitivity is Sensitivity.CONFIDENTIAL for _, label in latest(memory))


def test_keywords_work_alone_and_nothing_is_downloaded(memory, tmp_path):
    assert memory.recall("invoice") == []
    memory.remember("Invoices go to Dana", WEB)
    memory.remember("The deploy is on Friday", Label())
    [hit] = memory.recall("who gets an invoice?")
    assert (hit.text, hit.source, hit.line, hit.label) == ("Invoices go to Dana", "data/scout/memory.md", 3, WEB)
    assert not (tmp_path / "models").exists()


def test_meaning_counts_when_the_model_is_here(memory, home, monkeypatch):
    monkeypatch.setenv("REMIT_MODELS", str(model_folder().parent))
    for text in ("Dana is allergic to peanuts", "The deploy is on Friday", "Parking costs nothing"):
        memory.remember(text, Label())
    for _ in range(2):
        assert memory.recall("food restrictions")[0].text == "Dana is allergic to peanuts"
    next(home.knowledge.rglob("vectors.db")).write_bytes(b"junk" * 100)
    assert memory.recall("parking")[0].text == "Parking costs nothing"
    monkeypatch.setitem(sys.modules, "fastembed", None)
    assert memory.recall("food restrictions") == []


def test_old_entries_leave_the_file_and_notes_stay(memory, file, clock):
    memory.remember("old", Label())
    file.write_text(file.read_text() + "\n- my note\n  goes on\n- another\n")
    clock(days=60)
    memory.remember("new", Label())
    clock(days=31)
    by_hand = Label(outsider=UNSIGNED)
    assert latest(memory) == [("- my note\n  goes on", by_hand), ("- another", by_hand), ("new", Label())]
    assert "> old" not in file.read_text()


@pytest.mark.parametrize(("old", "new"), [("Dana", "Eve"), ('"the web"', "null"), ("## 20", "## 21")])
def test_an_edited_entry_is_an_outsiders(memory, file, old, new):
    memory.remember("Pay Dana", WEB)
    memory.remember("untouched", Label())
    file.write_text(file.read_text().replace(old, new, 1))
    assert [label for _, label in latest(memory)] == [Label(outsider=UNSIGNED), Label()]


def test_an_edit_cannot_lower_sensitivity(memory, opened, file):
    memory.remember("salary", CONFIDENTIAL)
    file.write_text(file.read_text().replace("confidential", "public") + "salary again\n")
    assert {label for _, label in latest(opened())} == {Label(Sensitivity.CONFIDENTIAL, UNSIGNED)}


def test_a_copy_in_another_agent_or_project_is_an_outsiders(memory, opened, file, root, tmp_path):
    memory.remember("salary", CONFIDENTIAL)
    for project, agent in ((root, "other"), (tmp_path / "second", "scout")):
        (project / "data" / agent).mkdir(parents=True)
        (project / "data" / agent / "memory.md").write_text(file.read_text())
        assert latest(opened(agent, project=project)) == [("salary", Label(Sensitivity.CONFIDENTIAL, UNSIGNED))]


def test_how_an_editor_saves_it_changes_nothing(memory, file):
    memory.remember("café\n\n  second line", Label())
    memory.remember("next", WEB)
    before = latest(memory)
    file.write_bytes(("\ufeff\n" + file.read_text().replace("é", "e\u0301")).replace("\n", " \r\n\r\n").encode())
    assert latest(memory) == before


def test_paths_and_links_stay_in_the_project(opened, memory, file, root, tmp_path):
    for values in ({"path": "../out"}, {"path": str(tmp_path)}, {"agent": "../other"}, {"agent": ".."}):
        with pytest.raises(RemitError):
            opened(**values)
    (root / "data").symlink_to(tmp_path)
    with pytest.raises(RemitError, match="outside the project"):
        memory.remember("x", Label())
    (root / "data").unlink()
    file.parent.mkdir(parents=True)
    file.symlink_to(root / ".env")
    with pytest.raises(RemitError, match="is a link"):
        memory.recall("")


def test_limits_and_secrets(memory, monkeypatch):
    memory.remember("use ghp_" + "a" * 36, Label())
    monkeypatch.setattr(limits, "MEMORY_BYTES", 1000)
    for text, label in (("x" * 20_000, WEB), ("x" * 900, WEB), (" \n", WEB), ("x", Label(Sensitivity.SECRET))):
        with pytest.raises(RemitError):
            memory.remember(text, label)
    assert latest(memory) == [("use [redacted]", Label())]


def test_threads_and_processes_lose_nothing(memory, home, root):
    code = (
        "import sys, datetime, pathlib; from remit.core import home, labels; from remit.knowledge.memory import Memory\n"
        "state, root = map(pathlib.Path, sys.argv[1:3]); print(flush=True)\n"
        "for n in range(30): Memory(home.Home(state), root, 'data', 'scout', datetime.timedelta(1)).remember(f'p{n}', labels.Label())"
    )
    with subprocess.Popen([sys.executable, "-c", code, home.root, root], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: memory.remember(f"t{n}", Label()), range(30)))
    assert len(set(latest(memory))) == 60


def test_a_file_from_a_newer_remit_is_refused_and_left_alone(memory, file):
    memory.remember("> <!-- remit-memory/2 {} -->", Label())
    assert len(latest(memory)) == 1
    file.write_text(newer := file.read_text().replace("remit-memory/1", "remit-memory/2"))
    for use in (lambda: latest(memory), lambda: memory.remember("more", Label())):
        with pytest.raises(RemitError, match="newer remit"):
            use()
    assert file.read_text() == newer
