"""How a command reaches a console that is running: through a socket in the state folder, as it does the admin side."""

from collections.abc import Iterator

from remit.authority.judge import SIGN_IN_RULE
from remit.console.sign_in import SignIn, spelled
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate.gate import Gate
from remit.gate.holds import Hold, State
from remit.hosts import hook_client
from remit.service.framing import Connection

_SECONDS = 5


def running_ports(home: Home) -> Iterator[int]:
    ports = (int(each.name) for each in home.consoles.glob("*") if each.name.isdecimal())
    return filter(home.is_own_port, sorted(ports))


def answer(sign_in: SignIn, connection: Connection, words: list[str], body: bytes) -> None:
    if words == ["code"]:
        connection.reply(sign_in.new_code().encode())
        return
    request = sign_in.waiting(body.decode(errors="replace"))
    if request and words == ["confirm"]:
        request.is_confirmed = True
    connection.reply(b"waiting" if request else b"")


def ask(home: Home, port: int, word: bytes, body: str = "") -> str:
    side = str(home.consoles.relative_to(home.root) / str(port))
    try:
        return hook_client.exchange(str(home.root), side, [word], body.encode(errors="replace"), _SECONDS).decode()
    except OSError as error:
        raise RemitError(f"The console on port {port} does not answer: {error}") from None


def approval_of(gate: Gate, code: str) -> Hold | None:
    """Return the hold under which a person let an agent run `remit console connect` with this code."""
    with gate.vault.reading():
        running = gate.holds.in_states([State.DELEGATED, State.UNCERTAIN])
    for hold in reversed(running):
        refusals = (each for each in gate.ledger.get(hold.id).refusals if each.rule == SIGN_IN_RULE)
        given = (effect.target.partition(" connect ")[2] for each in refusals for effect in each.effects)
        if any(spelled(word) == spelled(code) for words in given for word in words.split()):
            return hold
    return None
