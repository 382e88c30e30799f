import contextlib
import sqlite3

import pytest

from remit.core.errors import RemitError
from remit.knowledge import catalogue


@pytest.fixture
def path(tmp_path):
    with catalogue.opened(made := tmp_path / "catalogue.db"):
        pass
    return made


def set_version(path, number):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {number}")


def test_a_search_and_the_first_adding_may_both_find_it_new(path):
    set_version(path, 0)
    with catalogue.opened(path) as record:
        assert record.is_empty()


def test_one_from_a_newer_remit_is_refused(path):
    set_version(path, 2)
    with pytest.raises(RemitError, match="newer remit"), catalogue.opened(path):
        pass


def test_damage_that_sqlite_quotes_in_its_message_has_a_remedy(path):
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE", b"CREATE \xffABLE"))
    with pytest.raises(RemitError, match="remove --all"), catalogue.opened(path) as record:
        record.is_empty()
