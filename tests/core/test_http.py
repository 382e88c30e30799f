import asyncio
import socket
import threading
import time

import httpx2
import pytest

from remit.core import http
from tests.support.listeners import Listener


def test_a_body_is_read_up_to_its_limit_and_no_further():
    def endless():
        yield b"abc"
        yield b"d"
        pytest.fail("it read on past the limit")

    assert http.read_body([b"ab", b"c"], "It", 3) == b"abc"
    with pytest.raises(http.OversizeError, match="It is larger than 3 bytes"):
        http.read_body(endless(), "It", 3)
    with pytest.raises(httpx2.ReadTimeout):
        http.read_body([b"a"], "It", 3, time.monotonic() - 1)


def test_the_same_limit_holds_in_an_event_loop():
    async def chunks():
        yield b"ab"
        yield b"c"

    assert asyncio.run(http.read_body_async(chunks(), "It", 3)) == b"abc"
    with pytest.raises(http.OversizeError):
        asyncio.run(http.read_body_async(chunks(), "It", 2))


def test_a_request_goes_to_the_first_checked_address_that_connects_and_never_late():
    def post(deadline):
        request = client.build_request("POST", "http://name.test/", json=1)
        with http.dialled(client, request, addresses, deadline) as response:
            return response.status_code

    with Listener() as listener, socket.socket() as deaf, httpx2.Client(trust_env=False) as client:
        deaf.bind(("127.0.0.1", 0))
        addresses = [http.Address(*deaf.getsockname()), http.Address("127.0.0.1", listener.server_port)]
        with pytest.raises(httpx2.ConnectTimeout):
            post(time.monotonic() - 1)
        assert post(time.monotonic() + 60) == 200
    assert [headers["Host"] for _, headers, _ in listener.tries] == ["name.test"]


def test_work_is_not_waited_for_past_its_time():
    over = threading.Event()
    with pytest.raises(TimeoutError):
        http.within(0.01, lambda _: over.wait())
    over.set()
    with pytest.raises(ZeroDivisionError):
        http.within(60, lambda deadline: deadline / 0)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("7", 7),
        (" 1.5 ", 1.5),
        ("Thu, 01 Jan 1970 00:00:00 GMT", 0),
        ("soon", None),
        ("", None),
        ("1 Jan 99999 00:00 GMT", None),
    ],
)
def test_a_server_asks_for_a_wait_by_number_or_by_date(text, seconds):
    assert http.asked_wait({"retry-after": text}) == seconds
