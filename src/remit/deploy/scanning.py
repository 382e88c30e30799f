"""Keeps secrets out of a bundle. Its errors say where one is, and never what."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping

from remit.core.errors import RemitError
from remit.core.globs import match_name, match_path
from remit.core.redaction import TOKEN, secrets_in
from remit.deploy.contents import Contents
from remit.effects.network import is_secret_name
from remit.effects.paths import is_credential

_SHORTEST_KNOWN = 8
_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----|remit-key/1 [0-9a-f]{64}")
_LOGIN = re.compile(r"://[\w.%+-]{0,200}:[^\s/@{}$<>]{1,500}@")
# A name such as `token` beside a value also fits much ordinary code, so the value must look made up by a machine.
_RANDOM = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w+/=.~-]{16,}")
_REMEDY = "Take it out. A manifest can name a secret as {_secret:NAME}, and a webhook as vault://NAME."


def check(contents: Contents, variables: Mapping[str, str], secrets: list[str]) -> None:
    """`variables` are the plain ones that go in the bundle, and `secrets` the names of those that do not."""
    project = contents.project
    known = {
        value: name
        for name, value in (*os.environ.items(), *project.variables.items())
        if (name in secrets or is_secret_name(name)) and len(value) >= _SHORTEST_KNOWN and not value.startswith("/")
    }
    for name, data in contents.files.items():
        for path in {name, os.path.relpath(os.path.realpath(project.root / name), project.root)}:
            if why := _kept_here(contents, path):
                raise RemitError(f"{name} cannot go in an image, since {why}", "Leave it out.")
        text = data.decode(errors="replace")
        for at, what in _found(text, known, is_text=b"\0" not in data):
            raise RemitError(f"{name}:{text.count(chr(10), 0, at) + 1} holds {what}", _REMEDY)
    for name, value in variables.items():
        if is_secret_name(name) or any(_found(value, known, is_text=True)):
            raise RemitError(f"{name} looks like a secret", f"Pass it by reference, with --secret {name}.")
    for title, server in contents.servers.items():
        for name in (name for name, value in server.env.items() if is_secret_name(name) and value and "{" not in value):
            raise RemitError(f"The MCP server {title} has the value of {name} written out", _REMEDY)


def _kept_here(contents: Contents, name: str) -> str | None:
    labels = contents.project.settings.data
    if is_credential(f"/{name}"):
        return "it is a file of credentials"
    if name in contents.project.memory_files:
        return "it is an agent's memory"
    if any(_fits(each, name) for each in (*labels.secret, *labels.confidential)):
        return "[data] makes it confidential or secret"
    return None


def _fits(pattern: str, name: str) -> bool:
    """A pattern with no slash fits at any depth, and a folder's covers it."""
    bare, path = (unicodedata.normalize("NFC", each).lower() for each in (pattern, name))
    bare, parts = bare.strip().removeprefix("./").rstrip("/"), path.split("/")
    if "/" not in bare:
        return any(match_name(bare, part) for part in parts)
    return any(match_path(bare.lstrip("/"), "/".join(parts[: end + 1])) for end in range(len(parts)))


def _found(text: str, known: Mapping[str, str], *, is_text: bool) -> Iterator[tuple[int, str]]:
    yield from ((text.find(value), f"the value of {name}") for value, name in known.items() if value in text)
    yield from ((found.start(), "a private key") for found in _KEY.finditer(text))
    # A compiled program's strings fit the looser patterns by chance.
    if is_text:
        yield from ((found.start(), "an address with a password") for found in _LOGIN.finditer(text))
        shaped = (found["secret"] for found in TOKEN.finditer(text))
        for value in filter(_RANDOM.fullmatch, (*shaped, *secrets_in(text))):
            yield text.find(value), "what looks like a secret"
