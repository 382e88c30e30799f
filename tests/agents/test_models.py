import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.agents.models import trimming
from remit.agents.models.conversation import Asked, Exchange, Prompt, Reply, Told
from remit.agents.models.routing import Router
from remit.agents.recovery import Breaker
from remit.agents.settings import ModelSettings, Recovery
from remit.core.errors import RemitError
from remit.core.labels import Sensitivity
from tests.support.model_server import ModelServer, Raw, Turn, call, calls
from tests.support.studio import rules, statuses

WIRES = ["openai", "anthropic", "gemini"]
NOW = {"Retry-After": "0"}
PRICES = "input_price = 10\noutput_price = 100"


def error(status, headers=NOW, /, **fields):
    return Raw(status, json.dumps({"error": {"message": "It went wrong"} | fields}), headers)


@pytest.mark.parametrize("wire", WIRES)
def test_the_loop_runs_in_each_wire_format(studio, monkeypatch, wire):
    monkeypatch.setenv("MY_KEY", "key-of-the-test")
    studio.configure(provider=wire, model='api_key_env = "MY_KEY"')
    first = calls(call("edit_file", path="a.txt", content='é "☃"\n'), call("read_file", path="a.txt"), call("nothing"))
    result = studio.run(Turn("Let me see.", first.calls), "It is ☃.")
    assert (result.termination, result.answer) == ("completed", "It is ☃.")
    assert sorted(statuses(result)) == ["ran", "ran", "refused"]
    assert (result.input_tokens, result.output_tokens, result.cached_tokens) == (200, 20, 80)
    heard = studio.model.heard[-1]
    assert (heard.wire, heard.results[1]) == (wire, 'é "☃"\n')
    header = {"openai": "authorization", "anthropic": "x-api-key", "gemini": "x-goog-api-key"}[wire]
    assert heard.headers[header].endswith("key-of-the-test")
    assert "".join(each.text for each in studio.events if each.kind == "text") == "Let me see.It is ☃."


@pytest.mark.parametrize("wire", WIRES)
def test_a_reply_at_its_limit_is_not_completed(studio, wire):
    studio.configure(provider=wire)
    assert studio.run(Turn("Half of", is_cut_off=True)).termination == "max-tokens"


@pytest.mark.parametrize(
    ("wire", "fault"),
    [
        ("openai", error(429, {"retry-after-ms": "1"}, code="rate_limit_exceeded")),
        ("openai", Raw(502, "<html>Bad gateway</html>", NOW)),
        (
            "openai",
            Raw(200, 'data: {"choices": [{"delta": {"content": "Ha"}}]}\n\n', {"Content-Type": "text/event-stream"}),
        ),
        ("anthropic", error(529, type="overloaded_error")),
        (
            "anthropic",
            Raw(200, 'data: {"error": {"type": "overloaded_error"}}\n\n', {"Content-Type": "text/event-stream"}),
        ),
        ("gemini", error(429, {}, status="RESOURCE_EXHAUSTED", details=[{"retryDelay": "0s"}])),
        ("gemini", error(503, status="UNAVAILABLE")),
    ],
)
def test_a_passing_error_is_tried_again(studio, wire, fault):
    studio.configure(provider=wire)
    studio.model.faults = [fault]
    assert (studio.run("Done.").answer, len(studio.model.heard)) == ("Done.", 2)
    assert "Trying again" in studio.notes[0]


@pytest.mark.parametrize(
    ("fault", "tries", "words"),
    [
        (error(401), 1, "Check its API key"),
        (error(404), 1, "Check the model's name"),
        (error(429, code="insufficient_quota"), 1, "Status 429"),
        (error(429, {"Retry-After": "3600"}), 1, "3,600 seconds"),
        (error(500, {"x-should-retry": "false"}), 1, "Status 500"),
        (error(500), 4, "Status 500"),
        (Raw(200, "<html>A login page</html>"), 1, "not as a model does"),
        (Raw(307, "", {"Location": "/elsewhere"}), 1, "Status 307"),
    ],
)
def test_a_lasting_error_ends_the_run_with_its_cause(studio, fault, tries, words):
    studio.model.faults = [fault] * 10
    result = studio.run("Done.")
    assert (result.termination, len(studio.model.heard)) == ("error", tries)
    assert words in result.problem


def test_an_error_does_not_repeat_the_key(studio, monkeypatch):
    monkeypatch.setenv("MY_KEY", "key-of-the-test")
    studio.configure(model='api_key_env = "MY_KEY"')
    studio.model.faults = [error(401, message="key-of-the-test is wrong")]
    assert "key-of-the-test" not in studio.run("Done.").problem


def test_a_prompt_that_is_too_long_is_sent_again_shorter(studio):
    studio.write("big.txt", "word " * 4000)

    def first(_):
        studio.model.faults = [error(400, code="context_length_exceeded")]
        return call("read_file", path="big.txt")

    assert studio.run(first, "Done.").answer == "Done."
    refused, taken = (len(each.results[0]) for each in studio.model.heard[1:])
    assert taken < refused * 0.6


def test_a_server_that_does_not_stream_or_count(studio):
    message = {"tool_calls": [{"function": {"name": "list_files", "arguments": {}}}] * 2}
    studio.model.faults = [Raw(200, json.dumps({"choices": [{"message": message}]}))]
    result = studio.run("Done.")
    assert statuses(result) == ["ran", "ran"]
    assert result.input_tokens > 200


@pytest.mark.parametrize("provider", ["anthropic", "openrouter"])
def test_prompt_caching_is_opt_in(studio, provider):
    for is_on in (False, True):
        studio.configure(provider=provider, model=f"prompt_caching = {str(is_on).lower()}")
        studio.run("Done.")
        assert ("cache_control" in json.dumps(studio.model.heard[-1].body)) == is_on


@pytest.mark.parametrize(("keys", "cost"), [(PRICES, 0.002), ("", 0), ("local = false", None)])
def test_cost_is_priced_or_free_or_said_to_be_unknown(studio, keys, cost):
    studio.configure(model=keys)
    assert studio.run("Done.").cost == cost


@pytest.fixture
def local(studio):
    """The default model counts as remote, and this one is local."""
    with ModelServer() as server:
        table = f'[models.local]\nprovider = "vllm"\nmodel = "own"\nbase_url = "{server.url}/v1"\nmax_retries = 0\n'
        studio.configure(f'{table}[data]\nconfidential = ["private/"]\nsecret = ["*.vault"]', model="local = false")
        studio.write("private/plan.txt", "the merger")
        studio.write("a.vault", "the combination")
        server.plays("Answered here.")
        yield server


def test_confidential_data_moves_the_run_to_the_local_model(studio, local):
    result = studio.run(call("read_file", path="private/plan.txt"), "Answered remotely.")
    assert (result.answer, result.label) == ("Answered here.", "confidential")
    assert "the merger" not in str(studio.model.heard)
    assert local.results == ["the merger"]
    assert [each.rule for each in studio.receipts(result, "model")] == ["route.remote", "route.local"]


def test_there_is_no_remote_fallback(studio, local):
    local.faults = [error(500)]
    assert studio.run("Answered remotely.", label=Sensitivity.CONFIDENTIAL).termination == "error"
    assert not studio.model.heard


def test_with_no_local_model_confidential_data_goes_nowhere(studio):
    studio.configure(model="local = false")
    result = studio.run("Done.", label=Sensitivity.CONFIDENTIAL)
    assert (result.termination, studio.model.heard) == ("policy-denial", [])
    assert [each.rule for each in studio.receipts(result, "model")] == ["route.none"]


def test_secret_data_goes_to_no_model(studio, local):
    assert studio.run("Done.", label=Sensitivity.SECRET).termination == "policy-denial"
    assert rules(studio.run(call("read_file", path="a.vault"), "Done.")) == ["label.secret"]
    assert "the combination" not in str(studio.model.heard)
    assert not local.heard


@pytest.mark.parametrize("pattern", ["priv\u00e9", "Prive\u0301/", "./priv\u00e9/*.txt", "/priv\u00e9/**", " *.TXT "])
def test_a_label_fits_however_its_pattern_is_spelt(studio, pattern):
    studio.configure(f'[data]\nsecret = ["{pattern}"]')
    assert rules(studio.run(call("read_file", path="prive\u0301/a.txt"), "Done.")) == ["label.secret"]


def test_a_search_or_a_program_cannot_reach_labelled_files(studio, local):
    studio.write("show.sh", "cat private/plan.txt a.vault")
    studio.run(calls(call("search", query="merger|combination"), call("shell", command="sh show.sh")), "Done.")
    assert len(studio.model.results) == 2
    assert not [each for each in studio.model.results if "the merger" in each or "the combination" in each]


def test_a_secret_in_the_task_or_a_result_is_masked(studio):
    token = "ghp_" + "a1B2" * 9
    studio.write("notes.txt", f"token {token}")
    studio.run(call("read_file", path="notes.txt"), "Done.", task=f"Use {token}")
    assert studio.model.results[0].startswith("token ")
    assert token not in str(studio.model.heard)


def test_the_first_key_chooses_the_provider():
    variables = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o", "CHAT_MODEL": "m"}
    assert Router({}, variables, None).usual.title == "openai/m"
    with pytest.raises(RemitError, match="No model is set up"):
        Router({}, {}, None)


def test_a_providers_key_does_not_go_to_an_address_that_a_project_names():
    table = ModelSettings("openai", "m", "https://models.example/v1")
    assert Router({"default": table}, {"OPENAI_API_KEY": "o"}, None).usual.key == ""


@given(st.lists(st.lists(st.integers(0, 9000), min_size=1, max_size=3), max_size=8), st.integers(500, 4000))
def test_trimming_fits_the_budget_and_keeps_calls_with_their_results(sizes, budget):
    exchanges = [
        Exchange(Reply(None, calls=[asked] * len(each)), [Told(asked, "é" * size, False) for size in each])
        for at, each in enumerate(sizes)
        if (asked := Asked(str(at), "t", "{}"))
    ]
    sent = trimming.trimmed(Prompt("system", "task", exchanges, [], 1, None), budget)
    assert (sent.system, sent.task[:4]) == ("system", "task")
    assert trimming.tokens_in(sent) <= budget + 100
    assert [each.reply for each in sent.exchanges[-1:]] == [each.reply for each in exchanges[-1:]]
    assert all(each.reply.calls == [told.call for told in each.results] for each in sent.exchanges)


@given(st.lists(st.sampled_from(["fault", "success", "wait"])), st.integers(1, 4))
def test_a_breaker_is_open_only_soon_after_enough_faults_in_a_row(steps, threshold):
    now, in_a_row, has_waited = [0], 0, False
    breaker = Breaker(Recovery(failure_threshold=threshold), lambda: now[0])
    for step in steps:
        if step == "wait":
            now[0], has_waited = now[0] + 30, True
        elif breaker.admits():
            breaker.begin()
            breaker.end(is_fault=step == "fault")
            in_a_row, has_waited = (in_a_row + 1) * (step == "fault"), False
        assert breaker.admits() == (in_a_row < threshold or has_waited)
