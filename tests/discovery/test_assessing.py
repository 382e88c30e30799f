"""Discovery, in process, on settings that are unusual."""

import pytest

from remit.authority.store import Authority
from remit.core.home import Home
from remit.discovery import assessing, trials
from remit.discovery.assets import Scope, Search
from remit.discovery.connectors import hosts
from remit.discovery.models import models_in
from remit.hosts import managed
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS
from tests.support.skills import write_files


@pytest.mark.parametrize("is_managed", [False, True])
def test_settings_switch_off_any_hook_but_a_managed_one(tmp_path, monkeypatch, is_managed):
    off = '{"disableAllHooks": true}'
    write_files(tmp_path, {".claude/settings.json": off, "project/.claude/settings.json": off})
    (home := Home(tmp_path / "state")).create()
    search = Search(Scope(str(tmp_path / "project")), {"HOME": str(tmp_path), "PATH": str(tmp_path)})
    protection = Protection(home, HOSTS["claude-code"], search.environment)
    protection.install(protection.with_hooks())
    monkeypatch.setattr(managed, "command", lambda *_: "hook" if is_managed else None)

    hosts.collect(search)
    assessing.assess_hosts(search, home, Authority([]))
    assert [each.guarded for each in search.of_kind("host", "project")] == [is_managed] * 2
    assert [each.rule for asset in search.assets.values() for each in asset.findings] == ["hooks-off"] * (
        not is_managed
    )


def test_a_file_of_keys_that_is_not_text_fails_only_that_trial(tmp_path):
    (tmp_path / ".env").write_bytes("GEMINI_API_KEY=a".encode("utf-16"))
    [model] = models_in("gemini-cli", {"model": "g"}, {"GOOGLE_GEMINI_BASE_URL": "nowhere"})
    trial = trials.attempt(model, "gemini-cli", tmp_path, {})
    assert (trial.ok, ".env:1: this is not UTF-8 text" in trial.detail) == (False, True)
