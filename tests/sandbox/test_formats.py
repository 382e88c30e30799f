"""What a newer remit has left is named, and is neither misread nor removed."""

import msgspec
import pytest

from remit.core.errors import RemitError
from remit.core.home import Home
from remit.sandbox import firecracker_settings, runs
from remit.sandbox.openshell import journal
from remit.sandbox.openshell.registry import Registered


def test_a_run_that_was_cut_short_is_left_for_the_remit_that_can_sweep_it(tmp_path):
    home = Home(tmp_path)
    for name, data in (("newer", msgspec.msgpack.encode({"format": "remit-sandbox-run/2"})), ("torn", b"\x82")):
        (home.runs / name).mkdir(parents=True)
        (home.runs / name / "record").write_bytes(data)
    [note] = runs.clean_up(home)
    assert "a newer remit" in note
    assert [each.name for each in home.runs.iterdir()] == ["newer"]


def test_an_earlier_line_does_not_stand_in_for_a_newer_note(tmp_path):
    home = Home(tmp_path)
    note = journal.Note(run="a", gateway=Registered("g", ""), workspace="w", sandbox="s", program="p", left="")
    with journal.opened(home, note), journal.path_of(home, "a").open("ab") as file:
        file.write(b'\n{"format":"remit-openshell-run/2"}')
    [remark] = journal.recover(home)
    assert ("a newer remit" in remark, journal.path_of(home, "a").exists()) == (True, True)


@pytest.mark.parametrize(
    "text", ["format = 2", "format = 2\n[sandbox.firecracker]\nvcpus = 2", "[firecracker]\nformat = 2"]
)
def test_newer_settings_are_refused(tmp_path, text):
    (tmp_path / "firecracker.toml").write_text(text)
    with pytest.raises(RemitError, match="upgrade remit"):
        firecracker_settings.load(tmp_path / "firecracker.toml", {})
