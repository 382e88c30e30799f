import json
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from remit.authority.records import Grant, Revocation
from remit.authority.store import Authority, AuthorityStore
from remit.core.errors import RemitError
from remit.core.signing import Signer

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def grant(name, age=0, **more):
    return Grant(**{"id": name, "issued_at": NOW - timedelta(days=age), "terms": "", "origin": "coding"} | more)


@pytest.fixture
def store(tmp_path):
    return AuthorityStore(tmp_path, Signer(bytes(32)))


def test_the_narrowest_grant_applies_however_old_and_nowhere_else():
    scopes = [{}, {"agent": "codex"}, {"project": "/p"}, {"agent": "hermes", "project": "/p"}]
    authority = Authority([grant(f"g{age}", age, **scope) for age, scope in enumerate(scopes)])
    asked = [("other", "/q"), ("codex", "/q"), ("codex", "/p"), ("hermes", "/p"), ("hermes", "/q")]
    assert [authority.grant_for(*each).id for each in asked] == ["g0", "g1", "g2", "g3", "g0"]


def test_a_record_that_was_replaced_or_has_just_expired_is_not_active():
    old, new = grant("old", 2), grant("new", 1, replaces="old", expires_at=NOW)
    assert [Authority([old, new]).state(each, NOW) for each in (old, new)] == ["replaced", "expired"]


def test_a_skills_grant_is_for_its_own_folder_and_content_while_it_lasts():
    def skill(name, digest, **more):
        return grant(name, 1, skill="/s", skill_digest=digest, **more)

    records = [skill("one", "1"), skill("two", "2"), skill("late", "3", expires_at=NOW)]
    authority = Authority([*records, Revocation(id="r", issued_at=NOW, revokes="two")])
    assert [authority.skill_grant("/s", digest, NOW) for digest in "1234"] == [records[0], None, None, None]
    assert authority.skill_grant("/other", "1", NOW) is authority.grant_for("codex", "/s") is None


@pytest.mark.parametrize(
    ("scope", "has_covered"),
    [
        ({}, False),
        ({"origin": "read-only"}, True),
        ({"agent": "mine"}, True),
        ({"project": "/p"}, True),
        ({"agent": "other"}, False),
        ({"project": "/q"}, False),
        ({"agent": "mine", "skill": "/s"}, False),
    ],
)
def test_a_revoked_grant_still_keeps_an_agent_from_being_given_a_first_one(scope, has_covered):
    authority = Authority([grant("g", **scope), Revocation(id="r", issued_at=NOW, revokes="g")])
    assert authority.has_ever_covered("mine", "/p") == has_covered


def test_a_record_is_never_overwritten(store):
    store.add(first := grant("g"))
    with pytest.raises(FileExistsError):
        store.add(replace(first, terms='default = "allow"'))
    assert store.current().records == [first]


@pytest.mark.parametrize("forgery", ["other key", "other record's signature", "no signature"])
def test_a_record_that_this_key_did_not_sign_stops_everything(store, tmp_path, forgery):
    store.add(grant("real"))
    assert (store.damaged(), len(store.current().records)) == ([], 1)
    AuthorityStore(tmp_path, Signer(b"x" * 32)).add(grant("forged"))
    path, real = tmp_path / "forged.json", json.loads((tmp_path / "real.json").read_text())
    own = json.loads(path.read_text())["signature"]
    signature = {"other key": own, "other record's signature": real["signature"], "no signature": ""}[forgery]
    path.write_text(path.read_text().replace(own, signature))
    with pytest.raises(RemitError, match="changed after it was signed"):
        AuthorityStore(tmp_path, Signer(bytes(32))).current()
    assert store.damaged() == [path]


def test_a_missing_folder_or_id_is_an_error(store, tmp_path):
    with pytest.raises(RemitError, match="Nothing has the id"):
        store.current().find("g")
    tmp_path.rmdir()
    with pytest.raises(RemitError, match="is missing"):
        store.current()
