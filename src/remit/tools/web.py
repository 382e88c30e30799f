"""The HTTP back end. A value is encoded for the place that it goes in, and a secret is added only as it is sent."""

import ipaddress
import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from html import escape
from typing import NamedTuple
from urllib.parse import quote, quote_plus, urlsplit

from remit.core import limits
from remit.core.addresses import is_public, with_port
from remit.core.errors import CutShortError, RemitError
from remit.core.http import Address, dialled, look_up, read_body, within
from remit.effects.manifests import HOST_TYPES
from remit.effects.network import Endpoint
from remit.tools import arguments
from remit.tools.arguments import UNQUOTED_TYPES, RefusedValueError
from remit.tools.manifest import Argument, Http
from remit.tools.templates import PLACEHOLDER, SECRET, filled

_JSON_PIECE = re.compile(r'\\.|"|' + PLACEHOLDER.pattern, re.DOTALL | re.ASCII)


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: str


def secret_names(http: Http) -> list[str]:
    names = (name for text in (*http.headers.values(), http.body_template) for name in PLACEHOLDER.findall(text))
    return [name.removeprefix(SECRET) for name in names if name.startswith(SECRET)]


def build(
    http: Http, declared: Mapping[str, Argument], values: Mapping[str, str], secrets: Mapping[str, str]
) -> Request:
    known = {**values, **{SECRET + name: value for name, value in secrets.items()}}
    headers = {name: filled(text, known.__getitem__).strip() for name, text in http.headers.items()}
    for name in (name for name, text in headers.items() if not text.replace("\t", " ").isprintable()):
        raise RefusedValueError(f"the header {name} would hold a line break or a control character")
    kind = next((text.lower() for name, text in headers.items() if name.lower() == "content-type"), "")
    template = http.body_template
    if not kind and template.lstrip().startswith(("{", "[")) and not PLACEHOLDER.match(template.lstrip()):
        headers["Content-Type"] = kind = "application/json"
    if "json" in kind:
        body = _json(template, declared, known)
    else:
        is_form = "urlencoded" in kind or (not kind and re.match(r"[\w.-]+=", template))
        is_markup = "xml" in kind or "html" in kind or (not kind and template.lstrip().startswith("<"))
        encode = quote_plus if is_form else escape if is_markup else str
        body = filled(template, lambda name: encode(known[name]))
    return Request(http.method.upper(), _url(http.url, declared, values), headers, body)


def _url(template: str, declared: Mapping[str, Argument], values: Mapping[str, str]) -> str:
    def encoded(found: re.Match[str]) -> str:
        kind, value = declared[found[1]].type, values[found[1]]
        if found.start() == 0:
            return value
        if template[: found.start()].endswith("://") and kind in HOST_TYPES:
            host = arguments.host_name(value)
            return f"[{host}]" if ":" in host else host
        return quote(value, safe="")

    url = PLACEHOLDER.sub(encoded, template)
    arguments.endpoint(url)
    if urlsplit(url).scheme not in ("http", "https"):
        raise RefusedValueError("only http and https can be reached")
    if not {".", ".."}.isdisjoint(urlsplit(url).path.split("/")):
        raise RefusedValueError("`.` or `..` would lead to another path")
    return url


def _json(template: str, declared: Mapping[str, Argument], known: Mapping[str, str]) -> str:
    """Inside quotes a value is part of that string. Outside them, it is one whole JSON value."""
    is_quoted = False

    def encoded(found: re.Match[str]) -> str:
        nonlocal is_quoted
        is_quoted ^= found[0] == '"'
        if not (name := found[1]):
            return found[0]
        if is_quoted:
            return json.dumps(known[name])[1:-1]
        is_bare = name in declared and declared[name].type in UNQUOTED_TYPES
        return (known[name] or "null") if is_bare else json.dumps(known[name])

    # JSON never has `{{`, so an author who wrote one has doubled every brace.
    if re.search(r'\{\{\s*"', template):
        template = filled(template, lambda name: f"{{{name}}}")
    return _JSON_PIECE.sub(encoded, template)


def is_success(http: Http, status: int) -> bool:
    return status not in http.error_status and (status in (http.success_status or range(200, 300)))


def send(request: Request, seconds: float, granted: Sequence[str]) -> tuple[int, bytes]:
    """Return the status and the body. `granted` are the hosts that the Grant names. No redirect is followed."""
    try:
        return within(seconds, partial(_exchange, request, seconds, granted))
    except TimeoutError:
        raise CutShortError(f"There was no whole answer in {seconds:g} seconds") from None


def _exchange(request: Request, seconds: float, granted: Sequence[str], deadline: float) -> tuple[int, bytes]:
    import httpx2  # It is slow to import, and most tools are commands.

    host, port = arguments.endpoint(request.url)
    addresses = _addresses(host, port or 80, granted)
    headers = {"Host": urlsplit(request.url).netloc, "Accept-Encoding": "identity"} | request.headers
    encoded = {name.encode(): text.encode() for name, text in headers.items()}
    try:
        with httpx2.Client(transport=httpx2.HTTPTransport(), timeout=seconds, headers=encoded) as client:
            built = client.build_request(request.method, request.url, content=request.body.encode() or None)
            with dialled(client, built, addresses, deadline) as response:
                body = read_body(response.iter_bytes(), "The answer", limits.TOOL_OUTPUT_BYTES, deadline)
                return response.status_code, body
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        # Once it has been sent, the server may have acted on it.
        was_sent = isinstance(error, httpx2.ReadError | httpx2.RemoteProtocolError | httpx2.ReadTimeout)
        problem = f"The request to {host} failed: {str(error).rstrip('.') or type(error).__name__}"
        raise (CutShortError if was_sent else RemitError)(problem) from None


def _addresses(host: str, port: int, granted: Sequence[str]) -> list[Address]:
    try:
        found = [] if Endpoint(host, port).serves_credentials else look_up(host, port)
    except OSError as error:
        raise RemitError(f"{host} could not be looked up: {error.strerror}") from None
    check_reachable(host, port, [each.ip for each in found], granted)
    return found


def check_reachable(host: str, port: int, addresses: Sequence[str], granted: Sequence[str]) -> None:
    """A host that is not public needs the Grant to name it, with its port. A metadata service is never reached."""
    named = with_port(host, port)
    parsed = [ipaddress.ip_address(arguments.host_name(each.partition("%")[0])) for each in addresses]
    if not parsed or any(each.is_link_local or Endpoint(str(each), port).serves_credentials for each in parsed):
        raise RemitError(f"{host} is link-local, or a cloud's metadata service, and is never reached")
    if not all(is_public(str(each)) for each in parsed) and named not in map(str.lower, granted):
        remedy = f'The user can name "{named}" in the `targets` of a rule of the Grant that allows it.'
        raise RemitError(f"{host} is on this machine or a private network", remedy)
