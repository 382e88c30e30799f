import threading
from http.client import HTTPConnection

import pytest

from remit.core.calls import digest_of
from remit.gate import tasks
from remit.service.receiver import Receiver

REPORT = f'[[require]]\nfile = "report.md"\ndigest = "{digest_of("final")}"'


def completion(bench, intent):
    tasks.look_again(bench.gate)
    return tasks.read(bench.gate, intent.id)[0].account.completion


def write(bench, text):
    arguments = {"file_path": "report.md", "content": text}
    bench.call("Write", arguments)
    bench.write("report.md", text)
    bench.report("Write", arguments, "written")


def test_a_file_is_verified_by_what_is_on_disk(bench):
    intent = bench.bind(REPORT)
    bench.run("Write", {"file_path": "report.md"}, "written")
    assert completion(bench, intent) == "incomplete", "the tool's word counts for nothing"
    write(bench, "a draft")
    assert completion(bench, intent) == "conflicting"
    write(bench, "final")
    assert completion(bench, intent) == "verified"
    (bench.project / "report.md").unlink()
    assert completion(bench, intent) == "incomplete"


def test_a_file_that_was_already_there_verifies_nothing(bench):
    bench.write("report.md", "final")
    assert completion(bench, bench.bind(REPORT)) == "incomplete"


def test_a_write_that_no_allowed_call_accounts_for_conflicts(bench):
    intent = bench.bind(f'tools = ["Read"]\n{REPORT}')
    assert bench.call("Write", {"file_path": "report.md"}).verdict == "deny"
    bench.write("report.md", "final")
    assert completion(bench, intent) == "conflicting"


def test_a_call_that_ran_although_it_was_refused_spoils_the_task(bench):
    intent = bench.bind(f'tools = ["Write"]\n{REPORT}')
    write(bench, "final")
    bench.bash("ls")
    bench.report("Bash", {"command": "ls"})
    assert completion(bench, intent) == "conflicting"


def test_with_nothing_required_completion_is_unknown(bench):
    bench.run("Bash", {"command": "ls"}, session="plain")
    intent = bench.bind("")
    listed = tasks.latest_tasks(bench.gate, 5)
    assert [(each.id, each.agent, each.account.completion) for each in listed] == [
        ("plain", "claude-code", "unknown"),
        (intent.id, "claude-code", "unknown"),
    ]


@pytest.fixture
def receiver(bench):
    with Receiver(bench.state, 0, lambda *_: None) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def post(receiver, body="final", **headers):
    connection = HTTPConnection("127.0.0.1", receiver.server_port)
    connection.request("POST", "/in", body, headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_a_delivery_is_verified_by_the_receiver_and_cannot_be_taken_back(bench, receiver):
    intent = bench.bind(f'[[require]]\nurl = "{receiver.url}/in"\ndigest = "{digest_of("final")}"')
    bench.run("Bash", {"command": f"curl -d final {receiver.url}/in"})
    assert (post(receiver, Origin="https://example.net"), post(receiver, Host="example.net:80")) == (403, 403)
    assert post(receiver, **{"Content-Length": "999999999"}) == 413
    assert completion(bench, intent) == "incomplete"
    assert post(receiver) == 200
    assert completion(bench, intent) == "verified"
    post(receiver, "other")
    post(receiver)
    assert completion(bench, intent) == "conflicting"


def test_a_task_that_has_made_no_call_is_not_touched_by_anothers_work(bench, receiver):
    terms = f'{REPORT}\n[[require]]\nurl = "{receiver.url}/in"'
    busy, idle = bench.bind(terms), bench.bind(terms, session="s2")
    write(bench, "final")
    bench.run("Bash", {"command": f"curl -d final {receiver.url}/in"})
    post(receiver)
    assert (completion(bench, busy), completion(bench, idle)) == ("verified", "incomplete")
