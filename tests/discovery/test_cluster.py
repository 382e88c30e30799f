"""The Kubernetes connector, against a real kube-apiserver and etcd on loopback."""

import contextlib
import json
import socket
import subprocess
import time

import httpx2
import pytest

from tests.support.jail import CHECKOUT

PROGRAMS = CHECKOUT / ".cache/kubernetes/bin"
TOKEN = "q8Zr1vLm40XkT7pW2"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def cluster(tmp_path):
    if not (PROGRAMS / "kube-apiserver").exists():
        pytest.skip("needs kube-apiserver and etcd, which .ci/run installs")
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    (tmp_path / "tokens").write_text('admin,admin,1,"system:masters"\nnobody,nobody,2\n')
    subprocess.run(["openssl", "genrsa", "-out", "key", "2048"], cwd=tmp_path, check=True, capture_output=True)
    commands = [
        f"etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer} --unsafe-no-fsync",
        f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} --cert-dir=. --token-auth-file=tokens"
        " --advertise-address=192.0.2.1 --endpoint-reconciler-type=none --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24"
        " --service-account-key-file=key --service-account-signing-key-file=key --service-account-issuer=https://test.invalid"
        " --disable-admission-plugins=ServiceAccount --allow-privileged",
    ]
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("w"))
        for command in commands:
            process = stack.enter_context(
                subprocess.Popen(f"{PROGRAMS}/{command}".split(), cwd=tmp_path, stdout=log, stderr=log)
            )
            stack.callback(process.kill)
        api = stack.enter_context(
            httpx2.Client(
                base_url=f"https://127.0.0.1:{port}",
                verify=False,
                headers={"Authorization": "Bearer admin"},
                trust_env=False,
            )
        )
        for _ in range(600):
            with contextlib.suppress(httpx2.HTTPError):
                if api.get("/readyz").is_success and api.get("/api/v1/namespaces/default").is_success:
                    break
            assert process.poll() is None, (tmp_path / "log").read_text()[-2000:]
            time.sleep(0.2)
        yield api


def test_agents_among_many_pods(cluster, user, tmp_path):
    def pod(name, image, labels=None, **container):
        body = {
            "metadata": {"name": name, "labels": labels},
            "spec": {"serviceAccountName": "bot", "containers": [{"name": "c", "image": image} | container]},
        }
        cluster.post("/api/v1/namespaces/default/pods", json=body).raise_for_status()

    for number in range(260):
        pod(f"web-{number}", "nginx:1")
    pod(
        "a-claw",
        "registry.example/openclaw:2",
        env=[{"name": "API_TOKEN", "value": TOKEN}],
        securityContext={"privileged": True},
    )
    pod("z-on-the-second-page", "mine:1", {"siq.agent": "true"})
    server = {"server": str(cluster.base_url), "certificate-authority": str(tmp_path / "apiserver.crt")}
    config = {
        "current-context": "admin",
        "clusters": [{"name": "c", "cluster": server}],
        "users": [{"name": name, "user": {"token": name}} for name in ("admin", "nobody")],
        "contexts": [{"name": name, "context": {"cluster": "c", "user": name}} for name in ("admin", "nobody")],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    user.environment["KUBECONFIG"] = str(tmp_path / "config")

    def found(*options):
        return [each for each in user.json("discover", *options) if each["path"].startswith("kubernetes:")]

    assert found() == [], "a cluster is asked only on request"
    pods = found("--kubernetes")
    assert [(each["name"], [finding["rule"] for finding in each["findings"]]) for each in pods] == [
        ("a-claw", ["plain-text-token", "privileged"]),
        ("z-on-the-second-page", []),
    ]
    assert TOKEN not in json.dumps(pods)
    assert "403" in found("--context", "nobody")[0]["details"]["problem"]
    assert "cannot be read" in found("--context", "missing")[0]["details"]["problem"]
