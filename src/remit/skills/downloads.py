"""Downloads over HTTPS. A name is looked up once, and the address that was checked is the one that is dialled."""

import socket
import ssl
import time
from pathlib import Path
from urllib.parse import SplitResult, urljoin, urlsplit

from remit.core import limits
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
        found = socket.getaddrinfo(where.hostname, where.port or 443, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise RemitError(f"{where.hostname} could not be found ({error})") from None
    addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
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

    headers, problem = {"Host": where.netloc, "Accept-Encoding": "identity"}, ""
    # A proxy would look the name up again.
    with httpx2.Client(verify=ssl.create_default_context(), trust_env=False, timeout=20) as client:
        for each in addresses:
            try:
                url = httpx2.URL(where.geturl()).copy_with(host=each)
                with client.stream("GET", url, headers=headers, extensions={"sni_hostname": where.hostname}) as answer:
                    if answer.has_redirect_location:
                        return answer.headers["location"]
                    if answer.status_code != httpx2.codes.OK:
                        raise RemitError(
                            f"{where.hostname} answered with status {answer.status_code}", "Check the address."
                        )
                    with target.open("wb") as file:
                        for chunk in answer.iter_raw():
                            if file.tell() + len(chunk) > limits.ARCHIVE_BYTES or time.monotonic() > deadline:
                                size = f"{limits.ARCHIVE_BYTES // limits.MIB} MiB"
                                raise RemitError(
                                    f"The download is over {size}, or took over {limits.DOWNLOAD_SECONDS} seconds"
                                )
                            file.write(chunk)
                    return None
            except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
                problem = str(error)
    raise RemitError(f"{where.hostname} could not be reached ({problem})")
