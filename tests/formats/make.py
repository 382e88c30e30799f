"""Makes this version's fixtures: `make fixtures`. Those of a version that has been released never change."""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import remit
from tests.formats import neutral
from tests.formats.furnish import furnish_fleet
from tests.support.postgres import Postgres, programs
from tests.support.production import Production
from tests.support.user import User


def _dump(folder):
    with Postgres() as server, User(folder) as user:
        url = server.new_database()
        with Production(user, url, signing_keys=neutral.throwaway("fleet-dev signing").hex()) as production:
            api = production.serve()
            production.start("worker")
            furnish_fleet(production.team(api))
        argv = [programs() / "pg_dump", "--no-owner", "--no-privileges", url]
        return subprocess.run(argv, check=True, capture_output=True).stdout


def _kept(member):
    member.uid, member.gid, member.uname, member.gname = 1000, 1000, "user", "user"
    return None if member.name.endswith((".log", "__pycache__")) else member


def main():
    if (target := Path(__file__).with_name(remit.__version__)).exists():
        sys.exit(f"{target} is there already. Remove it only if that version has not been released.")
    with tempfile.TemporaryDirectory() as temporary:
        (home := Path(temporary, "user")).mkdir()
        facts, dump = neutral.run(home, "tests.formats.furnish"), _dump(Path(temporary))
        files = (path for path in home.rglob("*") if path.is_file() and _kept(tarfile.TarInfo(path.name)))
        contents = {path: path.read_bytes() for path in files} | {"fleet.sql": dump}
        for ours in (neutral.CHECKOUT, sys.base_prefix + "/lib", temporary):
            assert not (found := [name for name, data in contents.items() if os.fsencode(ours) in data]), (ours, found)
        target.mkdir()
        with tarfile.open(target / "home.tar.xz", "w:xz") as archive:
            archive.add(home, ".", filter=_kept)
    (target / "fleet.sql").write_bytes(dump)
    (target / "facts.json").write_text(facts + "\n")


if __name__ == "__main__":
    main()
