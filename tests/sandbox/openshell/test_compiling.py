import itertools

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from remit.authority.judge import judge_effects
from remit.authority.terms import parse_terms, profile_text
from remit.core.decisions import Verdict
from remit.core.effects import Effect, Kind, Place
from remit.core.errors import RemitError
from remit.core.globs import match_name
from remit.sandbox.openshell.compiling import InexpressibleError, compile_grant, compile_hosts
from remit.sandbox.openshell.hosts import overlap
from remit.sandbox.openshell.policies import from_snapshot
from tests.support.openshell_rules import check_policy, lets_through

CURL = ["/usr/bin/curl"]
BOTH = ["network.request", "network.send"]


def rule(name, verdict, targets, effects=BOTH):
    return {"id": name, "verdict": verdict, "effects": effects, "targets": targets}


def grant(*rules, **more):
    return tomlkit.dumps({"format": 1, **more, "rule": list(rules)})


def test_a_named_host_is_opened_as_far_as_it_is_allowed():
    compiled = compile_grant(grant(rule("api", "allow", ["API.example.com", "api.example.com:8443"]), rule("docs", "allow", ["*.example.org"], BOTH[:1])), CURL)  # fmt: skip
    assert compiled.rules == (
        "**.example.org:443 for /usr/bin/curl: GET, HEAD and OPTIONS",
        "**.example.org:80 for /usr/bin/curl: GET, HEAD and OPTIONS",
        *(f"api.example.com:{port} for /usr/bin/curl: any traffic" for port in (443, 80, 8443)),
    )
    [endpoint] = YAML(typ="safe").load(compiled.text)["network_policies"]["remit_001"]["endpoints"]
    assert (endpoint["host"], endpoint["access"], endpoint["enforcement"]) == ("**.example.org", "read-only", "enforce")


@pytest.mark.parametrize("profile", ["coding", "read-only", "agent"])
def test_a_profile_names_no_host_and_so_opens_none(profile):
    compiled = compile_grant(profile_text(profile), [])
    assert compiled.rules == ()
    assert "allows any host" in compiled.notes[0]


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        (grant(mode="warn"), "mode is `warn`"),
        (grant(rule("a", "allow", ["a.example.com"]), intent="required"), "needs an Intent"),
        (grant(rule("no", "deny", ["x.example.com"]), rule("a", "allow", ["*.example.com"])), "`a`.*`no` denies"),
        (grant(rule("ask", "hold", ["x.*"], BOTH[1:]), rule("a", "allow", ["*.example.com"])), "`a`.*`ask` holds"),
        (grant(rule("a", "allow", ["a.example.com"], BOTH[1:])), "allow network.request too"),
        (grant(rule("a", "allow", ["db.example.com:5432"])), "list db.example.com as well"),
        (grant(rule("a", "allow", ["10.0.0.0/8"]), rule("b", "allow", ["*.com"])), "`a`.*the hosts.*`b`.*wildcard"),
        (grant(rule("a", "allow", ["localhost:80"])), "this machine"),
        (grant(rule("a", "allow", ["{a,b}.example.com"])), "not a host name"),
        (grant(rule("a", "allow", ["a.example.com:0"])), "port"),
        (grant(rule("a", "allow", [f"h{number}.example.com" for number in range(257)])), "over 256 hosts"),
    ],
    ids=range(11),
)
def test_what_cannot_be_expressed_is_refused_by_name(terms, words):
    with pytest.raises(InexpressibleError, match=words):
        compile_grant(terms, CURL)


@pytest.mark.parametrize("binaries", [[], ["curl"], ["/usr/../bin/sh"], ["/a\nb"], "/usr/bin/curl"])
def test_binaries_are_full_paths(binaries):
    with pytest.raises(RemitError, match="program"):
        compile_grant(grant(rule("a", "allow", ["a.example.com"])), binaries)


def test_a_host_that_is_held_outright_stays_shut():
    terms = grant(rule("ask", "hold", ["b.example.com"]), rule("a", "allow", ["a.example.com", "b.example.com"]))
    compiled = compile_grant(terms, CURL)
    assert compiled.digest == compile_grant(grant(rule("other", "allow", ["a.example.com"])), CURL).digest
    assert compiled.notes == ("`a`: b.example.com stays shut, since the rule `ask` holds it.",)


def test_sending_to_one_host_of_a_domain_that_is_only_read():
    terms = grant(rule("a", "allow", ["a.example.com"]), rule("b", "allow", ["*.example.com"], BOTH[:1]))
    policy = from_snapshot(compile_grant(terms, CURL).section)
    assert [lets_through(policy, f"{name}.example.com", 443, "POST") for name in "ab"] == [True, False]


HOSTS = [".".join(each) + f".{domain}" for size in (1, 2) for each in itertools.product(["a", "b", "ab"], repeat=size) for domain in ("x.com", "y.org")] + ["x.com", "10.0.0.1"]  # fmt: skip
NAMED = ["a.x.com", "A.X.com", "b.x.com", "a.b.x.com", "x.com", "a.y.org", "*.x.com", "**.x.com", "*.b.x.com", "a*.x.com", "*b.x.com", "*.y.org", "10.0.0.1", "a.x.com:8443", "*"]  # fmt: skip
STOPPED = [*NAMED, "?.x.com", "a.*", "*.com", "*b*", "10.0.0.0/8", "??????*"]


def rules_of(verdict, targets):
    optional = {
        "places": st.lists(st.sampled_from(["internet", "remote"]), max_size=2),
        "risks": st.just(["publish"]),
    }
    required = {"verdict": verdict, "effects": st.sampled_from([BOTH, BOTH, BOTH[:1], BOTH[1:], [*BOTH, "file.read"]])}
    named = st.fixed_dictionaries(required | {"targets": st.lists(st.sampled_from(targets), min_size=1, max_size=3)})
    odd = st.fixed_dictionaries({"verdict": verdict}, optional=optional | {"effects": required["effects"], "targets": st.lists(st.sampled_from(targets), max_size=2)})  # fmt: skip
    return st.one_of(named, named.map(dict), odd)


@given(
    st.lists(rules_of(st.just("allow"), NAMED) | rules_of(st.sampled_from(["hold", "deny"]), STOPPED), max_size=3),
    rules_of(st.just("allow"), NAMED),
    st.sampled_from(["allow", "hold", "deny"]),
    st.none() | st.lists(st.sampled_from(STOPPED), max_size=3),
)
def test_a_policy_is_valid_and_never_allows_what_the_grant_does_not(rules, last, default, asked):
    text = grant(*({"id": f"r{at}"} | each for at, each in enumerate([*rules, last])), default=default)
    try:
        compiled = compile_grant(text, CURL) if asked is None else compile_hosts(text, CURL, asked)
    except InexpressibleError:
        return
    check_policy(policy := from_snapshot(compiled.section))
    methods = {"GET": Kind.REQUEST, "POST": Kind.SEND, None: Kind.SEND}
    for host, port, method in itertools.product(HOSTS, (443, 8443), methods):
        if lets_through(policy, host, port, method):
            effect = Effect(methods[method], host, Place.INTERNET)
            assert judge_effects(parse_terms(text), [effect], home="/h", project="/p")[0].verdict is Verdict.ALLOW
            assert not lets_through(policy, host, port, method, "/usr/bin/python3")


@given(st.text("ab*?", max_size=3), st.text("ab*?", max_size=3))
def test_two_patterns_overlap_exactly_if_some_text_fits_both(first, second):
    texts = ("".join(each) for size in range(7) for each in itertools.product("ab", repeat=size))
    assert overlap(first, second) == any(match_name(first, each) and match_name(second, each) for each in texts)
