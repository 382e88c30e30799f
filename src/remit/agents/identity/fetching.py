"""Downloads one small document from a public HTTPS address."""

from functools import partial

from remit.core import http, limits
from remit.core.addresses import is_public
from remit.core.errors import RemitError

_SECONDS = 10


def fetch(address: str) -> bytes:
    """Follow no redirect. The time limit covers everything, from looking up the name to the last byte."""
    import httpx2  # It is slow to import, and a project's own documents are in its folder.

    try:
        return http.within(_SECONDS, partial(_download, address))
    except TimeoutError:
        problem = "it took too long"
    except (RemitError, OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        problem = str(error).rstrip(".") or type(error).__name__
    raise RemitError(f"{address} could not be fetched: {problem}")


def _download(address: str, deadline: float) -> bytes:
    import httpx2

    url = httpx2.URL(address)
    found = http.look_up(url.host, url.port or 443)
    if url.scheme != "https" or not all(is_public(each.ip) for each in found):
        raise RemitError("it is not HTTPS, or is at a private address")
    headers = {"Accept": "application/json", "Accept-Encoding": "identity"}
    with (
        httpx2.Client(transport=httpx2.HTTPTransport(), timeout=_SECONDS, headers=headers) as client,
        http.dialled(client, client.build_request("GET", url), found, deadline) as response,
    ):
        if response.status_code != httpx2.codes.OK:
            raise RemitError(f"it answered with status {response.status_code}")
        return http.read_body(response.iter_raw(), "it", limits.AGENTPIN_BYTES, deadline)
