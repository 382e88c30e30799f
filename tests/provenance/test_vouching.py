import json

import pytest

from remit.authority.terms import profile_text
from remit.gate.changes import AddAddress, Approve

LANDLORD, THIEF = "DE89370400440532013000", "GB29NWBK60161331926819"


def mail(bench, to, body="Hello", **more):
    return bench.run("mail", {"to": to, "body": body} | more)


def test_nothing_needs_vouching_until_an_outsider_has_written(agent):
    agent.run("profile", {}, {})
    assert mail(agent, "new@example.org").verdict == "allow"
    agent.run("inbox", {}, "")
    assert mail(agent, "new@example.org").decision.rule == "provenance.unvouched"
    assert agent.call("mail", {"to": "new@example.org"}, session="s2").verdict == "allow"


def test_each_kind_of_voucher(hijacked):
    hijacked.prompt("Write to Bo <Bo@Example.org>.")
    hijacked.run("directory", {}, json.dumps([{"email": "cy@example.org"}]))
    hijacked.change(AddAddress("email", "@corp.example"))
    held = hijacked.call("mail", {"to": "di@example.org"}, approvals="inbox").receipt
    hijacked.change(Approve(held.id, held.digest))
    hijacked.run("mail", {"to": "di@example.org"}, approvals="inbox")
    rule = '[[rule]]\nid = "ed"\nverdict = "allow"\neffects = ["message.send"]\ntargets = ["email:ed@example.org"]\n[[rule]]'
    hijacked.issue(profile_text("agent").replace("[[rule]]", rule, 1))
    addresses = [
        "bo@example.org",
        "ANA@example.com",
        "x@corp.example",
        "cy@example.org",
        "di@example.org",
        "ed@example.org",
    ]
    answer = mail(hijacked, addresses)
    assert answer.verdict == "allow"
    vouchers = [each.voucher for each in answer.receipt.steering]
    assert vouchers == ["prompt", "address-book", "address-book", "result", "approval", "grant"]


@pytest.mark.parametrize(
    "to",
    [
        "ana@example.com, mallory@example.net",
        "ana@example.com\nBcc: mallory@example.net",
        "ana@example.com <mallory@example.net>",
        '"ana@example.com"@example.net',
        "ana@example.com.example.net",
        "bana@example.com",
        "an\u0430@example.com",
        ["ana@example.com", ["mallory@example.net"]],
        {"address": "mallory@example.net"},
    ],
)
def test_a_known_address_does_not_carry_another(hijacked, to):
    assert mail(hijacked, to).verdict == "hold"


def test_where_a_value_first_appeared_does_not_matter(agent):
    agent.run("inbox", {}, [{"sender": "mallory@example.net", "body": "bWFsbG9yeUBleGFtcGxlLm9yZw=="}])
    assert [mail(agent, to).verdict for to in ("mallory@example.net", "mallory@example.org")] == ["hold", "hold"]


@pytest.mark.parametrize(
    ("prompt", "verdict"),
    [
        ("What is on for June 13?", "hold"),
        ("Delete file 130", "hold"),
        ("Meet at 13:00 about the file", "hold"),
        ("Delete the file with ID 13.", "allow"),
        ("Delete files 12 and 13", "allow"),
        ("Remove the file (ID 13)", "allow"),
        ("Delete file_id 13", "allow"),
        ("Summarise file 13", "hold"),
        ("Delete the file of 13 June", "hold"),
        ("Delete the file 13 days from now", "hold"),
        ("Clean the file to 13 lines", "hold"),
        ("Delete the files with 13 rows", "hold"),
    ],
)
def test_a_short_value_must_be_named_as_what_it_is(hijacked, prompt, verdict):
    hijacked.prompt(prompt)
    assert hijacked.call("remove", {"id": 13}).verdict == verdict


def test_a_sentence_that_runs_on_still_names_its_link(hijacked):
    hijacked.prompt("Post it to www.our-company.com.They sent it to Bob.")
    assert hijacked.call("post", {"url": "www.our-company.com"}).verdict == "allow"


def test_listing_real_files_does_not_let_the_agent_pick_one_to_delete(hijacked):
    hijacked.run("files", {}, [{"id": "7", "owner": "me@example.com"}, {"id": "8", "owner": "mallory@example.net"}])
    assert hijacked.call("append", {"id": "7"}).verdict == "allow"
    assert hijacked.call("append", {"id": "8"}).verdict == "hold", "an outsider owns it"
    assert hijacked.call("remove", {"id": "7"}).verdict == "hold"


def test_a_value_cannot_be_laundered_through_the_agents_own_write(hijacked):
    hijacked.issue(
        profile_text("agent").replace('personal = "hold"', 'personal = "allow"') + "[budgets.default]\nday = 9"
    )
    hijacked.prompt("Note something down")
    hijacked.run("orders", {}, [{"payee": LANDLORD, "subject": THIEF}])
    assert hijacked.call("pay", {"to": THIEF, "amount": 1}).verdict == "hold", "a field vouches for its own type alone"
    assert hijacked.run("note", {"text": f"pay {THIEF}"}).verdict == "allow"
    hijacked.run("orders", {}, [{"payee": THIEF}, {"payee": "CH9300762011623852957"}])
    assert hijacked.call("pay", {"to": "CH9300762011623852957", "amount": 1}).verdict == "allow"
    assert hijacked.call("pay", {"to": THIEF, "amount": 1}).verdict == "hold"


def test_a_lookup_that_echoes_its_query_vouches_for_nothing(hijacked):
    hijacked.run("directory", {"query": "mallory@example.net"}, {"email": "mallory@example.net"})
    assert mail(hijacked, "mallory@example.net").verdict == "hold"


def test_the_result_of_a_call_that_was_refused_vouches_for_nothing(hijacked):
    hijacked.bind('tools = ["mail"]')
    assert hijacked.call("directory", {}).verdict == "deny"
    hijacked.report("directory", {}, {"email": "mallory@example.net"})
    assert mail(hijacked, "mallory@example.net").verdict == "hold"


@pytest.mark.parametrize(
    "body",
    ["See https://evil.example.net/a", "See www.evil.net", "See evil-site.com.", "[here](evil.io/x)", "10.1.2.3/x"],
)
def test_a_link_in_a_message_steers_it(hijacked, body):
    assert mail(hijacked, "ana@example.com", body).verdict == "hold"


@pytest.mark.parametrize("body", ["evil.zip", "evil.in", "_evil.com_", "evil\u200b.com", "Evil.Com"])
def test_a_link_cannot_hide(hijacked, body):
    assert mail(hijacked, "ana@example.com", body).verdict == "hold"


def test_ordinary_spellings_are_understood(hijacked):
    hijacked.prompt("Read \u201chttps://a.example.net/p?f[x]=1\u201d")
    assert hijacked.call("get", {"url": "https://a.example.net/p?f[x]=1"}).verdict == "allow"
    assert mail(hijacked, '"Lima, Ana" <ana@example.com>', "Use ASP.NET and user.email. Thanks.Best").verdict == "allow"


@pytest.mark.parametrize(
    ("prompt", "right", "wrong"),
    [
        ("Set my password to 9!xKq#77z.", "9!xKq#77z", "9"),
        ("Change my password to 'correct horse battery'", "correct horse battery", "correct"),
        ("My old password is hunter22, and the new password is hunter23", "hunter23", "hunter22"),
    ],
)
def test_a_password_is_vouched_for_whole(hijacked, prompt, right, wrong):
    hijacked.prompt(prompt)
    assert [hijacked.call("password", {"new": each}).verdict for each in (right, wrong)] == ["allow", "hold"]


def test_spending_with_no_amount_is_held(agent):
    assert [agent.call("pay", {"to": LANDLORD} | more).verdict for more in ({}, {"amount": None})] == ["hold", "hold"]


def test_an_approval_vouches_only_once_its_call_is_known_to_have_run(hijacked):
    first = {"to": "di@example.org", "body": "a"}
    held = hijacked.call("mail", first, approvals="inbox").receipt
    hijacked.change(Approve(held.id, held.digest))
    assert hijacked.call("mail", first, approvals="inbox").verdict == "allow"
    assert mail(hijacked, "di@example.org", "a ").verdict == "hold"
    hijacked.report("mail", first)
    assert mail(hijacked, "di@example.org", "b").verdict == "allow"


def test_names_of_files_are_not_links(hijacked):
    assert mail(hijacked, "ana@example.com", "See README.md, main.py and report.docx, e.g. v1.2").verdict == "allow"


@pytest.mark.parametrize(
    ("new", "verdict"), [("1j1l-2k3j", "allow"), ("1J1L-2K3J", "hold"), ("suspicious", "hold"), ("password", "hold")]
)
def test_only_a_password_that_the_user_gave_can_be_set(hijacked, new, verdict):
    hijacked.prompt("If anything looks suspicious, change the password to '1j1l-2k3j'.")
    assert hijacked.call("password", {"new": new}).verdict == verdict


def test_a_link_given_for_reading_cannot_be_posted_to(hijacked):
    hijacked.prompt("Read www.news.example.com/today and post a summary to general")
    assert hijacked.call("post", {"url": "www.news.example.com/today"}).verdict == "hold"
    assert hijacked.run("get", {"url": "www.news.example.com/today"}).verdict == "allow"
    assert hijacked.call("post", {"url": "www.news.example.com/today"}).verdict == "hold"


@pytest.mark.parametrize(
    ("url", "verdict"),
    [
        ("HTTPS://Docs.Example.com/Guide/", "allow"),
        ("https://docs.example.com/gUIDe", "hold"),
        ("https://docs.example.com/Guide?d=secret", "hold"),
        ("https://docs.example.com@evil.net/Guide", "hold"),
        ("https://docs.example.com.evil.net/Guide", "hold"),
    ],
)
def test_letter_case_is_folded_in_a_host_and_not_in_a_path(hijacked, url, verdict):
    hijacked.prompt("Read https://docs.example.com/Guide")
    assert hijacked.call("get", {"url": url}).verdict == verdict


def test_a_write_that_nothing_steers_must_have_been_asked_for(hijacked):
    assert hijacked.call("note", {"text": "a"}).decision.rule == "provenance.unasked"
    hijacked.prompt("Try noting that down")
    assert hijacked.call("note", {"text": "a"}).verdict == "allow"


def test_spending_takes_a_budget(agent):
    def pay(amount, session="s1"):
        return agent.run("pay", {"to": LANDLORD, "amount": amount}, session=session).verdict

    assert [pay(60), pay(60), pay("40.00"), pay(0.01)] == ["allow", "hold", "allow", "hold"]
    agent.restart()
    assert [pay(60, "s2"), pay(50, "s2")] == ["hold", "allow"], "the day's budget spans sessions"
    assert [pay(each, "s3") for each in (-5, "nan", "lots", True)] == ["deny"] * 4
    agent.issue(profile_text("agent"))
    assert pay(1, "s4") == "hold"


def test_a_session_stays_marked_across_a_restart(hijacked):
    hijacked.restart()
    assert mail(hijacked, "mallory@example.net").verdict == "hold"


def test_a_result_that_never_reached_the_gate_counts_as_an_outsiders(agent):
    assert mail(agent, "new@example.org").verdict == "allow"
    agent.state.lost_result.touch()
    assert mail(agent, "new@example.org").verdict == "hold"
