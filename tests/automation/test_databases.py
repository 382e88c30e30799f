import contextlib

import pytest

from remit.automation.databases import Database, UnavailableError


def test_a_damaged_file_is_named_with_what_to_do(tmp_path):
    (path := tmp_path / "jobs.db").write_bytes(b"junk" * 2000)
    with contextlib.closing(Database(path)) as database, pytest.raises(UnavailableError) as caught, database.writing():
        pass
    assert ("is damaged" in caught.value.problem, str(path) in caught.value.remedy) == (True, True)
