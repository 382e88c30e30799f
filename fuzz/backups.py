"""Unpacking and checking a backup. It is never put in place."""

import contextlib
import io
import zipfile

from fuzz.zips import packed
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.lifecycle import backups
from tests.support.bench import Bench


def _backup(folder):
    file = io.BytesIO()
    with Bench(folder) as bench:
        bench.bash("ls")
        backups.write(bench.state, file)
    with zipfile.ZipFile(file) as archive:
        return file.getvalue(), {name: archive.read(name) for name in archive.namelist()}


def seeds(folder):
    whole, members = _backup(folder)
    yield whole
    yield b"100644 policies/a.cedar:0:text"
    for name in (*members, "policies/../../a", "/policies/a", "policies", "ledger/a/b", ""):
        yield f"100644 {name}:20:text".encode()


@contextlib.contextmanager
def checking(folder):
    _, members = _backup(folder / "source")
    around = folder / "a"
    home = Home(around / "b/state")

    def check(data):
        with contextlib.suppress(RemitError), backups.unpacked(home, io.BytesIO(packed(data, members)), "it") as backup:
            assert backup.home.signing_key.is_file()
            assert not any(path.is_symlink() for path in backup.home.root.rglob("*"))
        # Only the lock stays, whether it was refused or not.
        assert [path.name for path in around.rglob("*") if not path.is_dir()] == ["backup.lock"]
        assert sorted(path.name for path in folder.iterdir()) == ["a", "source"]

    yield check
