"""Sets up the state folder, finds what is wrong with it, and mends it. None of this needs the service."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from remit.authority.records import Grant
from remit.authority.store import Authority, AuthorityStore
from remit.core import limits, times
from remit.core.data import shipped_text
from remit.core.errors import REPAIR, UPGRADE, DamagedError, RemitError, explained
from remit.core.files import read_secret, require_room, stamp, write_atomically
from remit.core.home import Home
from remit.core.signing import Signer
from remit.gate.membership import has_joined, team_of
from remit.gate.raw import RawContent
from remit.gate.vault import Vault
from remit.ledger.chain import LedgerError
from remit.ledger.receipts import Receipt
from remit.ledger.store import Ledger
from remit.policy.folders import load_folder


class Check(Struct, omit_defaults=True):
    name: str
    ok: bool
    detail: str


def set_up(home: Home) -> None:
    """Create whatever is missing. Policies that the user has are left alone."""
    home.create()
    home.policies.mkdir(mode=0o700, exist_ok=True)
    with contextlib.suppress(RemitError):
        if not load_folder(home.policies).policies:
            baseline = home.policies / "baseline.cedar"
            _set_aside(home, baseline)
            write_atomically(baseline, shipped_text("remit.policy", "baseline.cedar").encode())


@contextlib.contextmanager
def first_use_lock(home: Home) -> Iterator[None]:
    """Set up a state folder that is not there yet, and keep others from issuing its first Grant meanwhile."""
    with home.locked("first-use"):
        if not home.is_set_up:
            set_up(home)
        yield


@contextlib.contextmanager
def open_ledger(home: Home) -> Iterator[Ledger]:
    home.require_set_up()
    with contextlib.closing(Ledger(home.ledger, home.checkpoint, Signer.load(home.signing_key))) as ledger:
        yield ledger


def read_authority(home: Home) -> Authority:
    home.require_set_up()
    return AuthorityStore(home.authority, Signer.load(home.signing_key)).current()


def authority_or_empty(home: Home) -> Authority:
    """For whatever can be asked before remit has been set up."""
    return read_authority(home) if home.is_set_up else Authority([])


def has_granted(home: Home) -> bool:
    """Whether any agent has ever had a Grant. Installing a Skill sets up the state folder without one."""
    try:
        return home.is_set_up and any(
            isinstance(each, Grant) and not each.skill for each in read_authority(home).records
        )
    except RemitError:
        return True


def record_notice(home: Home, event: str, subject: str, reason: str, channel: str = "command-line") -> None:
    with open_ledger(home) as ledger:
        ledger.append([Receipt(kind="notice", channel=channel, event=event, subject=subject, reason=reason)])


def run_check(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, True, check())
    except RemitError as error:
        return Check(name, False, str(error))
    except OSError as error:
        return Check(name, False, str(explained(error)))


def require_writable(home: Home) -> None:
    for folder in (home.root, home.authority, home.ledger, home.sessions):
        if folder.is_dir():
            require_room(folder)


def require_repairable(home: Home) -> None:
    """A sound store would look damaged on a disk that takes no writes, and so would a newer remit's."""
    require_writable(home)
    for check in _checks(home) if home.is_set_up else []:
        try:
            check()
        except (RemitError, OSError) as error:
            if isinstance(error, RemitError) and error.remedy == UPGRADE:
                raise


def check_state(home: Home) -> list[Check]:
    return [run_check(check.__name__, check) for check in _checks(home)]


def _checks(home: Home) -> list[Callable[[], str]]:
    def disk() -> str:
        require_writable(home)
        return f"{shutil.disk_usage(home.root).free // limits.MIB:,} MiB free in {home.root}"

    def keys() -> str:
        read_secret(home.session_key, REPAIR)
        return f"public key {Signer.load(home.signing_key).public_key}"

    def ledger() -> str:
        with open_ledger(home) as opened:
            whole = opened.verify()
            opened.check_pages()
        return f"whole, with {whole.receipts - whole.pruned:,} in it"

    def grants() -> str:
        authority = read_authority(home)
        if lost := _lost_records(home):
            raise RemitError(f"These have gone from {home.authority}: {lost}", REPAIR)
        if active := [grant.id for grant in authority.agents_grants if not grant.has_expired(times.now())]:
            return ", ".join(active)
        raise RemitError("No Grant is in force, so every call is denied", "Run `remit grant issue`.")

    def policies() -> str:
        try:
            count = len(load_folder(home.policies).policies)
        except RemitError as error:
            # A repair leaves it alone, since it may be all that forbids something.
            raise RemitError(error.problem, f"{error.remedy} If it is past mending, move it away.".strip()) from None
        if count:
            return f"{count:,} in {home.policies}"
        raise RemitError(f"There are no policies in {home.policies}, so every call is denied")

    def sessions() -> str:
        with contextlib.closing(Vault.of_sessions(home)) as store:
            store.check()
        return "readable"

    def raw() -> str:
        with contextlib.closing(RawContent(home)) as store:
            store.check()
        return "readable"

    def fleet() -> str:
        team = team_of(home)
        return f"bundle {team.serial}, as the fleet signed it" if team.digest else "joined, with no policy yet"

    checks = [disk, keys, ledger, grants, policies, sessions]
    return checks + [raw] * home.raw_key.exists() + [fleet] * has_joined(home)


def repair_state(home: Home) -> list[str]:
    """Mend what can be mended, and say what was done. Nothing is deleted: damaged files are set aside."""
    done = []
    for key in (home.signing_key, home.session_key):
        try:
            read_secret(key)
        except (RemitError, FileNotFoundError):
            done.append(f"Made a new key in {key}.")
            _set_aside(home, key)
    baseline = stamp(home.policies / "baseline.cedar")
    set_up(home)
    if stamp(home.policies / "baseline.cedar") != baseline:
        done.append(f"Restored the baseline policy in {home.policies}.")
    try:
        with open_ledger(home) as ledger:
            ledger.verify()
            ledger.check_pages()
    except LedgerError as error:
        kept = _set_aside(home, home.ledger, home.checkpoint)
        home.create()
        done.append(f"{error.problem}. Started a new ledger, and kept the old one in {kept}.")
    if damaged := AuthorityStore(home.authority, Signer.load(home.signing_key)).damaged():
        # A lost revocation would bring back what it revoked, so none of the rest can be trusted either.
        kept = _set_aside(home, home.authority)
        home.create()
        done.append(f"{damaged[0].name} was not validly signed. Set aside every Grant and exception, in {kept}.")
    elif lost := _lost_records(home):
        done.append(f"These have gone from {home.authority}, so make again any that you still want: {lost}.")
    try:
        with contextlib.closing(Vault.of_sessions(home)) as vault:
            vault.check()
    except DamagedError:
        done.append(f"Set aside the unreadable session store, in {_set_aside(home, home.sessions)}.")
        home.create()
    for action in done:
        record_notice(home, "repair", "state", action)
    return done


def _lost_records(home: Home) -> str:
    """Name each record that has a receipt and no file. A repair has already named those from before it."""
    with contextlib.suppress(LedgerError), open_ledger(home) as ledger:
        repaired = next((each.id for each in ledger.newest_first("event", "repair") if each.kind == "notice"), 0)
        made = [each for each in ledger.newest_first("kind", "authority", after=repaired) if each.kind == "authority"]
        gone = (each for each in made if each.subject and not (home.authority / f"{each.subject}.json").exists())
        return "; ".join(f"{each.subject} ({each.reason})" for each in gone)
    return ""


def _set_aside(home: Home, *paths: Path) -> Path:
    folder = home.new_aside()
    for path in paths:
        if path.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            shutil.move(path, folder / path.name)
    return folder
