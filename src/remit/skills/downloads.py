"""Downloads over HTTPS. A name is looked up once, and the address that was checked is the one that is dialled."""

import ssl
import time
from pathlib import Path
from urllib.parse import SplitResult, urljoin, urlsplit

from remit.core import http, limits
from remit.core.addresses import is_public
from remit.core.errors import RemitError


def checked(address: str) -> SplitResult:
    try:
        where = urlsplit(address)
        is_usable = where.scheme == "https" and where.hostname and where.port != 0 and address.isprintable()
    except ValueError:
        is_usable = False
    if not is_usable:
        raise RemitError(f"{address} is not an HTTPS address")
    if where.username is not None:
        raise RemitError("The address has a login in it, which would be stored", "For git, use a credential helper.")
    return where


def resolve(where: SplitResult, *, is_private: bool) -> list[str]:
    """Return the host's addresses, if every one of them is public or the user has said that it need not be."""
    try:
        addresses = [each.ip for each in http.look_up(where.hostname or "", where.port or 443)]
    except (OSError, UnicodeError) as error:
        raise RemitError(f"{where.hostname} could not be found ({error})") from None
    if not is_private and (private := [each for each in addresses if not is_public(each)]):
        remedy = "If it is your own server, pass --allow-private."
        raise RemitError(f"{where.hostname} is at {private[0]}, which is not a public address", remedy)
    return addresses


def download(address: str, target: Path, *, is_private: bool) -> None:
    """`is_private` covers the host that the user named, and no other to which it redirects."""
    named, deadline = checked(address).netloc, time.monotonic() + limits.DOWNLOAD_SECONDS
    for _ in range(limits.DOWNLOAD_REDIRECTS + 1):
        where = checked(address)
        addresses = resolve(where, is_private=is_private and where.netloc == named)
        if (moved := _get(where, addresses, target, deadline)) is None:
            return
        address = urljoin(address, moved)
    raise RemitError(f"{named} redirected more than {limits.DOWNLOAD_REDIRECTS} times")


def _get(where: SplitResult, addresses: list[str], target: Path, deadline: float) -> str | None:
    """Save the answer, or return where it redirects to."""
    import httpx2  # It is slow to import, and a scan does without.

    headers = {"Host": where.netloc, "Accept-Encoding": "identity"}
    found = [http.Address(each, where.port or 443) for each in addresses]
    try:
        with (
            httpx2.Client(verify=ssl.create_default_context(), trust_env=False, timeout=20, headers=headers) as client,
            http.dialled(client, client.build_request("GET", where.geturl()), found, deadline) as answer,
        ):
            if answer.has_redirect_location:
                return answer.headers["location"]
            if answer.status_code != httpx2.codes.OK:
                raise RemitError(f"{where.hostname} answered with status {answer.status_code}", "Check the address.")
            with target.open("wb") as file:
                file.writelines(http.bounded(answer.iter_raw(), "The download", limits.ARCHIVE_BYTES, deadline))
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise RemitError(f"{where.hostname} could not be reached ({error})") from None
    return None
