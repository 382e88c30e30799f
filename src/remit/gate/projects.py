"""The contracts and the address book in force in a project: those a person accepted, and its own trusted files."""

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from remit.authority.records import Address, Contracts, Trust
from remit.authority.store import Authority
from remit.authority.terms import parse_terms
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_bytes, read_text, stamp
from remit.effects.contracts import Contract, parse_contracts
from remit.effects.manifests import manifest_contracts, named_files
from remit.effects.network import endpoint
from remit.provenance.addresses import AddressBook, parse_address_book

GRANT = "grant.toml"
ADDRESS_BOOK = "address-book.toml"
TYPES = "toolclad.toml"
SCOPE = "scope/scope.toml"
SERVERS = "mcp-config.toml"
SETTINGS = ("symbiont.toml", "remit.toml")
VARIABLES = ".env"
SOURCES = (".symbi", ".dsl")
MANIFEST = ".clad.toml"
# A Trust names each file by its path from `.remit`, so the project's other files begin with this.
BESIDE = "../"


class Known(NamedTuple):
    """`origins` says where each tool's contract comes from."""

    contracts: dict[str, Contract]
    book: AddressBook
    origins: dict[str, str]

    def contract_for(self, tool: str) -> Contract | None:
        return contract_in(self.contracts, tool)


def contract_in(contracts: dict[str, Contract], tool: str) -> Contract | None:
    if tool in contracts or not tool.startswith("mcp__"):
        return contracts.get(tool)
    # Some hosts write the hyphens in the name of an MCP server or tool as underscores.
    alike = (name for name in reversed(contracts) if name.replace("-", "_") == tool.replace("-", "_"))
    return contracts.get(next(alike, ""))


def own_files(project: str) -> dict[str, str]:
    """Return the text of each file that `remit trust` would sign, by its path from `.remit`."""
    folder = Path(project, ".remit")
    paths = [folder / GRANT, folder / ADDRESS_BOOK, *sorted((folder / "contracts").glob("[!.]*.[tT][oO][mM][lL]"))]
    if len(paths) > limits.PROJECT_FILES:
        raise RemitError(f"{folder} has more than {limits.PROJECT_FILES} files")
    files = {str(path.relative_to(folder)): read_text(path, limits.DOCUMENT_BYTES) for path in paths if path.exists()}
    for name, text in files.items():
        parse = {GRANT: parse_terms, ADDRESS_BOOK: parse_address_book}.get(name, parse_contracts)
        parse(text, str(folder / name))
    return files | {BESIDE + name: text for name, text in _agent_files(Path(project)).items()}


def from_project(name: str) -> str:
    """Return the path from the project of a file that a Trust names."""
    return os.path.normpath(f".remit/{name}")


def manifest_paths(project: Path) -> list[Path]:
    paths = (project / "tools").glob("[!.]*")
    return sorted(path for path in paths if path.name.lower().endswith(MANIFEST))


def path_in(project: Path, word: str) -> str | None:
    """Return the path from the project of the file that a word names, if it is one of the project's."""
    path = os.path.normpath(project / word)
    return os.path.relpath(path, project) if Path(path).is_relative_to(project) and os.path.isfile(path) else None


def signed_form(data: bytes) -> str:
    """Return what a person is shown of a file, and signs: its text, or else its digest."""
    if len(data) <= limits.DOCUMENT_BYTES:
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    return f"({len(data):,} bytes, {digest_of(data)})"


def read_variables(project: Path) -> dict[str, str]:
    """Return what a project's `.env` sets. Nothing in it is expanded, so it cannot copy a real variable."""
    from dotenv.parser import parse_stream  # The service never needs it.

    path, found = project / VARIABLES, {}
    for each in parse_stream(io.StringIO(read_text(path, limits.DOCUMENT_BYTES) if path.is_file() else "")):
        if each.error:
            before = each.original.string.removesuffix(each.original.string.lstrip())
            line = each.original.line + before.count("\n")
            raise RemitError(f"{path}:{line}: this is not a variable", "Write it like NAME=value.")
        if each.key and each.value:
            found[each.key.upper()] = each.value
    return found


def model_addresses(variables: Mapping[str, str]) -> str:
    """Return the part of `.env` that is signed: where it would send prompts and keys, other than to this machine."""
    named = sorted((name, value) for name, value in variables.items() if name.endswith("_BASE_URL"))
    return "".join(f"{name}={value}\n" for name, value in named if not endpoint(value).is_loopback)


def _agent_files(project: Path) -> dict[str, str]:
    """Agents, policies, manifests, and whatever of the project a manifest runs. Their own readers check them."""
    paths = [*manifest_paths(project), *(project / name for name in (TYPES, SCOPE, SERVERS, *SETTINGS))]
    paths += sorted(project.glob("[!.]*.symbi"))
    for folder, suffixes in (("agents", SOURCES), ("policies", (".cedar",))):
        found = (*(project / folder).glob("[!.]*"), *(project / folder).glob("[!.]*/[!.]*"))
        paths += sorted(path for path in found if path.suffix.lower() in suffixes)
    if has_agents := any(path.suffix.lower() in SOURCES for path in paths):
        paths += sorted((project / "agents").glob("[!.]*.md"))
    if len(paths) > limits.PROJECT_FILES:
        raise RemitError(f"{project} has more than {limits.PROJECT_FILES} agents, tools and policies")

    def read(name: str) -> str:
        return signed_form(read_bytes(project / name, limits.TOOL_PROGRAM_BYTES))

    files = {name: read(name) for name in (str(path.relative_to(project)) for path in paths if path.is_file())}
    # Agents can also be added through the API, to a project that has only settings.
    if (has_agents or any(name in files for name in SETTINGS)) and (
        addresses := model_addresses(read_variables(project))
    ):
        files[VARIABLES] = addresses
    words = []
    for name in (name for name in files if name == SERVERS or name.lower().endswith(MANIFEST)):
        with suppress(RemitError):
            words += named_files(files[name])
    return files | {path: read(path) for word in words if (path := path_in(project, word)) and path != VARIABLES}


def trust_of(authority: Authority, project: str) -> Trust | None:
    return next((each for each in reversed(authority.standing(Trust)) if each.project == project), None)


def untrusted(authority: Authority, project: str, files: dict[str, str]) -> list[str]:
    """Return the names of the files that are new, changed or gone since the project was trusted."""
    signed = trust.files if (trust := trust_of(authority, project)) else {}
    now = {name: digest_of(text) for name, text in files.items()}
    return sorted(name for name in now.keys() | signed.keys() if now.get(name) != signed.get(name))


def known_in(authority: Authority, project: str) -> Known:
    trust = trust_of(authority, project)
    stamps = tuple(stamp(path) for path in _judging_files(trust).values()) if trust else ()
    return _known_in(authority, project, stamps)


@lru_cache(maxsize=16)
def _known_in(authority: Authority, project: str, _stamps: object) -> Known:
    """Later contracts stand in place of earlier ones, and what a person accepted in place of a project's file."""
    texts, entries = list[tuple[str, str]](), list[tuple[str, str]]()
    trust = trust_of(authority, project)
    files = _trusted_files(trust) if trust else {}
    contracts, origins = dict[str, Contract](), dict[str, str]()
    has_its_types = trust is not None and (BESIDE + TYPES in files) == (BESIDE + TYPES in trust.files)
    for name, text in files.items():
        if name == ADDRESS_BOOK:
            entries += parse_address_book(text, name)
        elif name.startswith(BESIDE):
            if has_its_types and name != BESIDE + TYPES:
                contracts |= (parsed := manifest_contracts(text, files.get(BESIDE + TYPES, "")))
                origins |= dict.fromkeys(parsed, name.removeprefix(BESIDE))
        elif name != GRANT:
            texts.append((text, f".remit/{name}"))

    def applies(record: Contracts | Address) -> bool:
        return record.project in (None, project)

    texts += [(each.terms, each.id) for each in authority.standing(Contracts) if applies(each)]
    entries += [(each.kind, each.value) for each in authority.standing(Address) if applies(each)]
    for text, origin in texts:
        contracts |= (parsed := parse_contracts(text, origin))
        origins |= dict.fromkeys(parsed, origin)
    return Known(contracts, AddressBook(entries), origins)


def _judging_files(trust: Trust) -> dict[str, Path]:
    """Return the signed files that the gate itself reads."""
    return {
        name: Path(os.path.normpath(Path(trust.project, ".remit", name)))
        for name in trust.files
        if not name.startswith(BESIDE) or name == BESIDE + TYPES or name.lower().endswith(MANIFEST)
    }


def _trusted_files(trust: Trust) -> dict[str, str]:
    """A file that has changed counts for nothing, so its tools are held until it is trusted again."""
    files = {}
    for name, path in _judging_files(trust).items():
        try:
            text = read_text(path, limits.DOCUMENT_BYTES)
        except (RemitError, OSError):
            continue
        if digest_of(text) == trust.files[name]:
            files[name] = text
    return files
