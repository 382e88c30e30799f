import pytest

from remit.agents.language.source import SourceError, parse
from remit.automation.checking import source_problems
from remit.automation.roster import Roster


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('schedule s {\n cron: "0 25 * * *" }', "a:2:8: '0 25 * * *' is not a cron expression: bad hour"),
        ('schedule s { cron: "@daily"\n timezone: "Paris" }', "a:2:12: 'Paris' is not a time zone"),
        ('schedule s {\n at: "tomorrow" }', "a:2:6: 'tomorrow' is not a time"),
        ('webhook w { path "/w" filter {\n json_path "$..a" equals "b" } }', "a:2:12: '$..a' is not the path"),
        ('\nchannel c { platform: "slack" dlp_profile: "none such" }', "a:2:1: In the channel `c`"),
    ],
)
def test_a_block_that_would_not_be_served_is_reported_with_its_line(text, words):
    assert [str(each)[: len(words)] for each in source_problems(parse(text, "a"))] == [words]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('schedule s { cron: "@daily" polcy: "strict" }', "policy"),
        ('webhook w { path "/w" secrt "env:A" }', "secret"),
        ('channel c { platform: "slack" default_denny: true }', "default_deny"),
        ('channel c { platform: "slak" }', "slack"),
        ('webhook w { path "/w" provider gihub }', "github"),
    ],
)
def test_a_misspelling_is_not_ignored(text, key):
    with pytest.raises(SourceError, match=f"Write `{key}`"):
        parse(text, "a")


def test_the_command_warns(user):
    text = 'schedule s { cron: "0 9 * *" owner: "ops" }'
    assert "<content>:1:20: '0 9 * *' is not a cron expression" in user.remit("dsl", "-c", text).stderr


def roster_of(instance, blocks, settings=""):
    (instance.root / "agents").mkdir()
    (instance.root / "agents/a.symbi").write_text(f"agent a {{ }}\n{blocks}")
    (instance.root / "remit.toml").write_text(settings)
    return Roster(instance)


def test_a_schedules_words_may_be_in_any_case(instance):
    block = 'schedule s { cron: "@daily" overlap: "Wait" session_mode: Fresh jitter: 0 deliver: "STDOUT, file:a" }'
    terms = roster_of(instance, block).schedules["s"]
    assert (terms.overlap, terms.session_mode, terms.jitter) == ("wait", "FullyEphemeral", 0)
    assert [each.kind for each in terms.delivery.channels] == ["stdout", "log_file"]


@pytest.mark.parametrize(
    ("blocks", "settings", "words"),
    [
        ('webhook w { path "/w" secret "ENV:HOOK" }', "", "reference to a secret is not in form"),
        ('webhook w { path "/w" secret "${HOOK}" }', "", "reference to a secret is not in form"),
        ("", '[http]\njwt_public_key = "key.pem"', "not a public key in PEM"),
        ("", '[[http.routing_rules]]\nagent = "b"', "There is no agent 'b'"),
        ("", '[[escalation.approval_channels]]\nplatform = "slack"\nchannel_id = "C1"', "There is no channel 'slack'"),
    ],
)
def test_what_would_fail_later_is_said_at_once(instance, blocks, settings, words):
    (roster := roster_of(instance, blocks, settings)).find_obstacles()
    assert words in roster.problems[-1]
