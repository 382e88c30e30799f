import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from remit.core import limits
from remit.discovery import dgx
from remit.sandbox.tiers import tier_named

TERMS = '[[rule]]\nid = "api"\nverdict = "allow"\neffects = ["network.request", "network.send"]\ntargets = ["{}"]'


def issue(remit, user, host):
    (file := user.home / "grant.toml").write_text(TERMS.format(host))
    remit("grant", "issue", "--file", file)


def test_apply_show_and_roll_back(remit, user, server):
    box = server.add_sandbox("box")
    first = box.policy
    issue(remit, user, "a.example.com")
    assert len(remit("openshell", "show", "box", "--json", status=1)["missing"]) == 2
    assert "+ a.example.com:443 for /**: any traffic" in remit("openshell", "apply", "box", status=1)
    assert len(box.revisions) == 1, "nobody was there to agree"
    applied = remit("openshell", "apply", "box", "--yes", "--json")
    assert applied["digest"] == remit("openshell", "compile", "--json")["digest"]
    assert remit("openshell", "show", "box", "--json")["matches"]
    assert not remit("openshell", "apply", "box", "--json")["changed"]

    issue(remit, user, "b.example.com")
    server.faults.add("fail_load")
    assert "did not load revision 3" in remit("openshell", "apply", "box", "--yes", status=1)
    assert remit("openshell", "rollback", "box", "--yes", "--json")["digest"] == applied["digest"]
    assert "- a.example.com:443" in remit("openshell", "rollback", "box", "--yes")
    assert box.policy == first
    assert "no change" in remit("openshell", "rollback", "box", "--yes", status=1)
    exported = remit("audit", "export")
    assert [exported.count(f"openshell-{each}") for each in ("change", "loaded", "failed")] == [4, 3, 1]


def test_a_rollback_skips_a_change_that_never_arrived_and_refuses_after_drift(remit, user, server, monkeypatch):
    monkeypatch.setattr(limits, "OPENSHELL_LOOKUP_SECONDS", 0)
    server.add_sandbox("box")
    issue(remit, user, "a.example.com")
    server.faults.add("lose_request")
    assert "may yet arrive" in remit("openshell", "apply", "box", "--yes", status=1)
    assert "uncertain" in remit("audit", "export")
    assert "no change" in remit("openshell", "rollback", "box", "--yes", status=1)
    remit("openshell", "apply", "box", "--yes")
    server.tamper("box")
    assert "Someone else" in remit("openshell", "rollback", "box", "--yes", status=1)


def test_every_gateway_is_listed_and_checked(remit, server, config):
    (server.register(config, "broken", is_active=False) / "metadata.json").write_text("")
    assert [each["name"] for each in remit("openshell", "gateways", "--json")] == ["broken", "test"]
    states = [each["state"] for each in remit("openshell", "check", "--json", status=1)]
    assert states == ["unconfigured", "handshake_verified"]
    assert "no sandbox was started" in tier_named("openshell").handshake()


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("openshell gateways", "allow"),
        ("openshell show box --json", "allow"),
        ("doctor --dgx", "allow"),
        ("openshell apply list --yes", "deny"),
        ("openshell rollback box", "deny"),
        ("openshell check --gateway https://a.example.com", "deny"),
        ("doctor --dgx --model-url https://a.example.com", "deny"),
        ("sandbox run --tier OpenShell -- ls", "deny"),
        ("sandbox run --tier gvisor -- ls", "allow"),
    ],
)
def test_an_agent_may_only_look(remit, command, verdict):
    assert remit("explain", "--json", f"remit {command}")["verdict"] == verdict


def test_nothing_imports_grpc_until_there_is_a_gateway():
    code = "import sys, remit.cli.doctor, remit.cli.dgx, remit.cli.openshell; sys.exit('grpc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


class _Model(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        replies = {"/v1/models": {"data": [{"id": "small"}]}, "/v1/chat/completions": {"choices": [{"message": {"content": "OK"}}]}}  # fmt: skip
        self.send_response(200 if self.path in replies else 307)
        self.send_header("Location", "/v1/models")
        self.end_headers()
        self.wfile.write(json.dumps(replies.get(self.path)).encode())

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def spark(remit, tmp_path, monkeypatch):
    (product := tmp_path / "product_name").write_text("NVIDIA_DGX_Spark\n")
    (program := tmp_path / "bin/nvidia-smi").parent.mkdir()
    program.write_text('#!/bin/sh\n[ "$1" ] && echo "NVIDIA GB10, 580.126.09" || echo "| CUDA Version: 13.0 |"')
    program.chmod(0o755)
    monkeypatch.setattr(dgx, "_PRODUCT", product)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setenv("PATH", str(program.parent))
    return tmp_path


def failed(report):
    return [each["name"] for each in report["checks"] if not each["ok"]]


def test_a_spark_is_ready_only_when_all_of_it_was_seen(remit, user, spark, model, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", model.url)
    (user.project / "remit.toml").write_text(f'[models.default]\nprovider = "vllm"\nmodel = "small"\nbase_url = "{model.url}/v1"')  # fmt: skip
    assert failed(remit("doctor", "--dgx", "--require-ready", "--json", status=1)) == ["model", "mode"]
    assert model.paths == [], "the project was not trusted"
    remit("grant", "issue", "--profile", "coding")
    remit("trust", "--yes")
    report = remit("doctor", "--dgx", "--require-ready", "--json")
    assert [report["machine"][key] for key in ("gpus", "driver", "cuda")] == [["NVIDIA GB10"], "580.126.09", "13.0"]
    assert (model.paths, report["model"]["inference_seconds"]) == (["/v1/models"], None)
    assert "It gave tokens" in remit("doctor", "--dgx", "--require-ready", "--infer")
    assert "does not list large" in remit("doctor", "--dgx", "--model", "large")
    remit("pause", "5m")
    assert failed(remit("doctor", "--dgx", "--json")) == ["mode"]


def test_what_is_not_seen_is_left_empty(remit, spark, model, server):
    for name in ("product_name", "bin/nvidia-smi"):
        (spark / name).unlink()
    server.lasting.add("down")
    report = remit("doctor", "--dgx", "--infer", "--model-url", f"{model.url}/moved", "--json")
    assert failed(report) == ["product", "gpu", "model", "openshell", "mode"]
    assert (report["machine"]["product"], report["machine"]["cuda"], model.paths) == (None, None, ["/moved/models"])
    assert "go with --dgx" in remit("doctor", "--infer", status=2)
