"""Unpacking a Skill from a ZIP file."""

import contextlib
import io
import shutil
import stat
import zipfile

from fuzz.zips import packed
from remit.core import limits
from remit.core.errors import RemitError
from remit.skills import archives
from tests.support.skills import front, make_zip


def seeds(folder):
    members = {"demo/SKILL.md": front(), "demo/scripts/é.sh": "echo a\n" * 20, "demo/b/": "", "__MACOSX/a": ""}
    yield make_zip(folder / "a.zip", members).read_bytes()
    large = io.BytesIO()
    with zipfile.ZipFile(large, "w") as archive, archive.open("SKILL.md", "w", force_zip64=True) as file:
        file.write(b"a")
    yield large.getvalue()
    for name in ("a/b.sh", "../a", "/a", "a\\..\\..\\b", "C:/a", "skill.MD", "SKILL.md/a", "./a/", "other/SKILL.md"):
        yield f"100644 SKILL.md:0:text\n100755 {name}:0:text".encode()
    yield b"100644 a/SKILL.md\n120777 a/link:0:../..\n100644 a/link/b"


@contextlib.contextmanager
def checking(folder):
    archive, around = folder / "skill.zip", folder / "a"
    target = around / "b/skill"

    def check(data):
        archive.write_bytes(packed(data))
        target.parent.mkdir(parents=True)
        try:
            with contextlib.suppress(RemitError):
                archives.unpack(archive, target, None, "skill.zip")
                assert any(path.name.lower() == "skill.md" for path in target.iterdir())
            assert {path for path in folder.rglob("*") if not path.is_relative_to(target)} == {
                archive,
                around,
                target.parent,
            }
            written = [path.lstat() for path in target.rglob("*")]
            assert all(
                stat.S_ISDIR(each.st_mode) or stat.filemode(each.st_mode) in ("-rw-r--r--", "-rwxr-xr-x")
                for each in written
            )
            assert sum(each.st_size for each in written if stat.S_ISREG(each.st_mode)) <= limits.SKILL_BYTES
        finally:
            shutil.rmtree(around)

    yield check
