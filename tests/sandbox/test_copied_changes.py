"""What comes back from a microVM is only its word. Here the guest says what an honest one never would."""

import contextlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core import limits
from remit.sandbox.copied_changes import apply
from remit.sandbox.copied_files import listing
from remit.sandbox.data import guest_wire as wire
from remit.sandbox.plan import Mount, arranged
from remit.sandbox.tier import SandboxError

KEPT = ("outside/file", "p/.git/config", "p/.git/hooks/file", "p/.env")


class Site:
    def __init__(self, folder):
        self.folder, self.project, self.spool = folder, folder / "p", folder / "spool"
        for name in (*KEPT, "p/file"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("old")
        (self.project / "link").symlink_to(folder / "outside")
        os.link(folder / "outside/file", self.project / "hard")
        access = {"": "write", "/.git/config": "read", "/.git/hooks": "read", "/.env": "hidden"}
        self.mounts = arranged(Mount(f"/p{path}", each, f"{self.project}{path}") for path, each in access.items())
        self.listed = listing(self.mounts, limits.MIB)

    def told(self, *changes):
        with self.spool.open("wb") as file:
            channel = wire.Channel(file, file.write)
            for path, kind in changes:
                channel.send_json(
                    wire.ENTRY, {"path": path, "kind": kind, "mode": 0o6755, "target": f"{self.folder}/outside"}
                )
                if kind == "file":
                    channel.send(wire.DATA, b"new")
                    channel.send(wire.DATA)
        return apply(self.spool, self.mounts, self.listed)

    def is_sound(self):
        listings = [os.listdir(self.folder / name) for name in ("outside", "p/.git/hooks")]
        return listings == [["file"]] * 2 and all((self.folder / name).read_text() == "old" for name in KEPT)


@pytest.mark.parametrize(
    "change",
    [("/p/../outside/file", "file"), ("/p//.env", "file"), ("p/x", "file"), ("/px", "file"), ("/p/.env", "file"), ("/p/.git/hooks/new", "file"), ("/p/.git/config", "deleted"), ("/p/.git", "link"), ("/p", "deleted"), ("/p/a\0", "file"), ("/p/\ud800", "file"), ("/p/x", "device")],
)  # fmt: skip
def test_one_forbidden_change_stops_them_all(tmp_path, change):
    site = Site(tmp_path)
    with pytest.raises(SandboxError, match="None of"):
        site.told(("/p/file", "file"), change)
    assert site.is_sound()
    assert (site.project / "file").read_text() == "old"


def test_no_link_is_written_through(tmp_path):
    site = Site(tmp_path)
    assert (
        len(site.told(("/p/link/file", "file"), ("/p/new", "link"), ("/p/new/file", "deleted"), ("/p/hard", "file")))
        == 2
    )
    assert site.is_sound()
    assert ((site.project / "hard").read_text(), (site.project / "hard").stat().st_mode & 0o7777) == ("new", 0o755)


def test_a_folder_that_became_a_link_outside_is_not_followed(tmp_path):
    (tmp_path / "p/folder").mkdir(parents=True)
    site = Site(tmp_path)
    (site.project / "folder").rmdir()
    (site.project / "folder").symlink_to(tmp_path / "outside")
    assert len(site.told(("/p/folder/new", "file"))) == 1
    assert site.is_sound()


steps = st.sampled_from(["a", "a", "file", "link", "link", "hard", ".git", "hooks", ".."])
paths = st.lists(steps, min_size=1, max_size=3).map(lambda names: "/".join(["/p", *names]))


@given(st.lists(st.tuples(paths, st.sampled_from(["file", "folder", "link", "deleted"])), max_size=6))
def test_no_changes_reach_what_is_kept(tmp_path_factory, changes):
    site = Site(tmp_path_factory.mktemp("site"))
    with contextlib.suppress(SandboxError):
        site.told(*changes)
    assert site.is_sound()


@given(st.sampled_from([wire.ENTRY, wire.DATA]), st.binary(min_size=1, max_size=20), st.integers(0, 24))
def test_nonsense_is_an_error(tmp_path, kind, data, size):
    (tmp_path / "spool").write_bytes(kind + size.to_bytes(4) + data)
    with pytest.raises(SandboxError, match="None of"):
        apply(tmp_path / "spool", [], [])
