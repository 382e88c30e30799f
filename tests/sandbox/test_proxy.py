import base64
import contextlib
import socket

import pytest

from remit.sandbox.plan import Network
from remit.sandbox.proxy import Proxy
from remit.sandbox.surroundings import hosts_in


@pytest.mark.parametrize(("host", "login"), [("[2001:db8::1]", "ana:p%40ss"), ("a.invalid", "ana")])
def test_a_connection_is_passed_on_to_the_machines_own_proxy_as_it_was_asked_for(monkeypatch, host, login):
    with (
        socket.create_server(("127.0.0.1", 0)) as upstream,
        contextlib.closing(Proxy(Network(lambda *_: None), None)) as proxy,
        socket.create_connection(("127.0.0.1", proxy.port), 30) as inside,
    ):
        monkeypatch.setenv("https_proxy", f"http://{login}@127.0.0.1:{upstream.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        upstream.settimeout(30)
        inside.sendall(f"CONNECT {host}:443 HTTP/1.1\r\n\r\n".encode())
        with upstream.accept()[0] as onward:
            head = onward.recv(4096).decode().split("\r\n")
    expected = base64.b64encode(b"ana:p@ss" if ":" in login else b"ana:").decode()
    assert head[:3] == [f"CONNECT {host}:443 HTTP/1.1", f"Host: {host}:443", f"Proxy-Authorization: Basic {expected}"]


def test_a_configured_address_keeps_its_host_apart_from_its_port():
    assert hosts_in("http://[::1]:8080/v1 https://a.example/x") == ["[::1]:8080", "a.example:443"]


@pytest.mark.parametrize(("host", "upstream"), [("a..invalid", ""), ("a.invalid", "http://127.0.0.1:port")])
def test_an_address_that_cannot_be_one_gets_an_answer(monkeypatch, host, upstream):
    for name, value in {"https_proxy": upstream, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
    with (
        contextlib.closing(Proxy(Network(lambda *_: None), None)) as proxy,
        socket.create_connection(("127.0.0.1", proxy.port), 30) as inside,
    ):
        inside.sendall(f"CONNECT {host}:443 HTTP/1.1\r\n\r\n".encode())
        assert inside.recv(4096).startswith(b"HTTP/1.1 502 ")
