"""The TOML that people write: Grants, Intents, contracts, the address book and settings. Each input is read as each."""

import contextlib
import re
from pathlib import Path

from remit.agents.settings import read_settings
from remit.authority.intents import parse_intent
from remit.authority.terms import parse_terms
from remit.core.errors import RemitError
from remit.effects.contracts import contracts_text, parse_contracts
from remit.provenance.addresses import parse_address_book

ROOT = Path(__file__).parents[1]


def seeds(_folder):
    yield from (path.read_bytes() for path in sorted(ROOT.glob("src/remit/authority/data/*.toml")))
    for page in sorted(ROOT.glob("docs/*.md")):
        yield from re.findall(rb"(?ms)^```toml\n(.*?)^```", page.read_bytes())
    yield b'format = 1\nemail = ["a@example.com", "@example.org"]\nhost = "*.example.net"\n'


def check(data):
    text = data.decode(errors="replace")
    for parse in (parse_terms, parse_intent, parse_address_book):
        with contextlib.suppress(RemitError):
            parse(text, "a.toml")
    for name in ("remit.toml", "symbiont.toml"):
        with contextlib.suppress(RemitError):
            read_settings({name: text})
    try:
        contracts = parse_contracts(text, "a.toml")
    except RemitError:
        return
    assert parse_contracts(contracts_text(contracts), "b.toml").keys() == contracts.keys()


def checking(_folder):
    return contextlib.nullcontext(check)
