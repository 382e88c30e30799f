"""The contracts and the address book in force in a project: those a person accepted, and its own trusted files."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from remit.authority.records import Address, Contracts, Trust
from remit.authority.store import Authority
from remit.authority.terms import parse_terms
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_text, stamp
from remit.effects.contracts import Contract, parse_contracts
from remit.provenance.addresses import AddressBook, parse_address_book

GRANT = "grant.toml"
ADDRESS_BOOK = "address-book.toml"


class Known(NamedTuple):
    """`origins` says where each tool's contract comes from."""

    contracts: dict[str, Contract]
    book: AddressBook
    origins: dict[str, str]

    def contract_for(self, tool: str) -> Contract | None:
        if tool in self.contracts or not tool.startswith("mcp__"):
            return self.contracts.get(tool)
        # Some hosts write the hyphens in the name of an MCP server or tool as underscores.
        alike = (name for name in reversed(self.contracts) if name.replace("-", "_") == tool.replace("-", "_"))
        return self.contracts.get(next(alike, ""))


def own_files(project: str) -> dict[str, str]:
    """Return the text of each file that `remit trust` would sign, by its path in `.remit`. Each has been checked."""
    folder = Path(project, ".remit")
    paths = [folder / GRANT, folder / ADDRESS_BOOK, *sorted((folder / "contracts").glob("[!.]*.[tT][oO][mM][lL]"))]
    if len(paths) > limits.PROJECT_FILES:
        raise RemitError(f"{folder} has more than {limits.PROJECT_FILES} files")
    files = {str(path.relative_to(folder)): read_text(path, limits.DOCUMENT_BYTES) for path in paths if path.exists()}
    for name, text in files.items():
        parse = {GRANT: parse_terms, ADDRESS_BOOK: parse_address_book}.get(name, parse_contracts)
        parse(text, str(folder / name))
    return files


def trust_of(authority: Authority, project: str) -> Trust | None:
    return next((each for each in reversed(authority.standing(Trust)) if each.project == project), None)


def untrusted(authority: Authority, project: str, files: dict[str, str]) -> list[str]:
    """Return the names of the files that are new, changed or gone since the project was trusted."""
    signed = trust.files if (trust := trust_of(authority, project)) else {}
    now = {name: digest_of(text) for name, text in files.items()}
    return sorted(name for name in now.keys() | signed.keys() if now.get(name) != signed.get(name))


def known_in(authority: Authority, project: str) -> Known:
    trust = trust_of(authority, project)
    stamps = tuple(stamp(Path(project, ".remit", name)) for name in trust.files) if trust else ()
    return _known_in(authority, project, stamps)


@lru_cache(maxsize=16)
def _known_in(authority: Authority, project: str, _stamps: object) -> Known:
    """Later contracts stand in place of earlier ones, and what a person accepted in place of a project's file."""
    texts, entries = list[tuple[str, str]](), list[tuple[str, str]]()
    trust = trust_of(authority, project)
    for name, text in _trusted_files(trust).items() if trust else ():
        if name == ADDRESS_BOOK:
            entries += parse_address_book(text, name)
        elif name != GRANT:
            texts.append((text, f".remit/{name}"))

    def applies(record: Contracts | Address) -> bool:
        return record.project in (None, project)

    texts += [(each.terms, each.id) for each in authority.standing(Contracts) if applies(each)]
    entries += [(each.kind, each.value) for each in authority.standing(Address) if applies(each)]
    contracts, origins = dict[str, Contract](), dict[str, str]()
    for text, origin in texts:
        contracts |= (parsed := parse_contracts(text, origin))
        origins |= dict.fromkeys(parsed, origin)
    return Known(contracts, AddressBook(entries), origins)


def _trusted_files(trust: Trust) -> dict[str, str]:
    """A file that has changed counts for nothing, so its tools are held until it is trusted again."""
    files = {}
    for name, digest in trust.files.items():
        try:
            text = read_text(Path(trust.project, ".remit", name), limits.DOCUMENT_BYTES)
        except (RemitError, OSError):
            continue
        if digest_of(text) == digest:
            files[name] = text
    return files
