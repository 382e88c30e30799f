import contextlib

import pytest

from remit.automation.databases import Database, UnavailableError


def test_a_damaged_file_is_named_with_what_to_do(tmp_path):
    (path := tmp_path / "jobs.db").write_bytes(b"junk" * 2000)
    with contextlib.closing(Database(path)) as database, pytest.raises(UnavailableError) as caught, database.writing():
        pass
    assert ("is damaged" in caught.value.problem, str(path) in caught.value.remedy) == (True, True)


def test_so_is_one_whose_damage_sqlite_quotes_in_its_message(tmp_path):
    with contextlib.closing(Database(path := tmp_path / "jobs.db")) as database, database.writing() as tx:
        tx.exec_driver_sql("CREATE TABLE jobs (id)")
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE", b"CREATE \xffABLE"))
    database = Database(path)
    with contextlib.closing(database), pytest.raises(UnavailableError, match="is damaged"), database.reading():
        pass
