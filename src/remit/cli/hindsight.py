"""`remit policy test` and `remit grant suggest`: what the ledger says about a Grant or a policy."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from remit.authority.suggesting import suggest_grant
from remit.authority.terms import Terms, parse_terms
from remit.cli import records, terminal
from remit.cli.terminal import Flag, Json, Piece, say
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.home import Home, users_home
from remit.core.text import counted
from remit.gate import upkeep
from remit.gate.hindsight import Rejudged, rejudge
from remit.gate.policies import repository_policies
from remit.gate.requests import CHECK_SESSION
from remit.gate.summaries import summary
from remit.ledger.receipts import Receipt
from remit.policy.cedar import Policies
from remit.policy.folders import load_folder

_Since = Annotated[str, Parameter(help="How far back to look.")]
_Session = Annotated[str | None, Parameter(help="Only the session whose id begins with this.")]
_ROWS = 50


def try_out(
    *,
    policies: Path | None = None,
    grant: Path | None = None,
    since: _Since = "30d",
    session: _Session = None,
    json: Json = False,
) -> None:
    """Show which past decisions would now be different, and which cannot be judged again. Nothing is changed.

    Parameters
    ----------
    policies
        A folder to use in place of your own policies.
    grant
        A TOML file to use in place of the Grant in force.
    """
    terms = parse_terms(read_text(grant, limits.DOCUMENT_BYTES), str(grant)) if grant else None
    authority, folder = upkeep.read_authority(Home.locate()), policies or Home.locate().policies
    users = load_folder(folder)
    if not users.policies:
        raise RemitError(f"There are no policies in {folder}", "Every call would be denied.")

    @cache
    def sets(project: str) -> list[Policies]:
        return [each for each in (users, load_folder(repository_policies(project))) if each.policies]

    count, changed, unjudged = 0, list[tuple[Receipt, Rejudged]](), list[tuple[Receipt, Rejudged]]()
    for receipt in (each for each in _past(since, session) if each.kind == "decision"):
        again, count = rejudge(receipt, authority, terms, sets, users_home(os.environ)), count + 1
        if again.decision is None or again.decision.verdict is not again.before:
            (changed if again.decision else unjudged).append((receipt, again))
    if json:
        lists = {"changed": changed, "not_rejudged": unjudged}
        terminal.print_json(
            {"decisions": count} | {key: [_fields(*each) for each in lists[key][::-1]] for key in lists}
        )
        return
    if changed:
        terminal.table((_row(*each) for each in changed[:_ROWS][::-1]), ["ID", "WAS", "WOULD BE", "BY", "WHAT"])
        say(f"These are the latest {_ROWS}. --json lists them all." if len(changed) > _ROWS else "")
    total = counted(count, "decision")
    say(f"Of {total}, {len(changed):,} would change, and {len(unjudged):,} cannot be judged again.")
    for obstacle, number in Counter(again.obstacle for _, again in unjudged).most_common():
        ids = [str(receipt.id) for receipt, again in unjudged if again.obstacle == obstacle]
        say(f"  {obstacle}: {', '.join(ids[:8])}{f' and {number - 8:,} more' if number > 8 else ''}")


def suggest(
    *,
    agent: str | None = None,
    since: _Since = "30d",
    session: _Session = None,
    everywhere: Flag = False,
    json: Json = False,
) -> None:
    """Print the least Grant that covers the calls that ran in this project, for `remit grant issue --file`.

    Parameters
    ----------
    agent
        Only this agent's calls.
    everywhere
        The calls of every project.
    """
    project, agent = records.project_of(), agent and records.agent_named(agent)
    ran, asked = list[Receipt](), set[int | None]()
    for receipt in _past(since, session):
        if (everywhere or receipt.project == project) and agent in (None, receipt.agent):
            if receipt.channel == "host-prompt":
                asked.add(receipt.decision)
            elif receipt.lets_it_run or receipt.id in asked:
                ran.append(receipt)
    if not ran:
        raise RemitError(
            f"No such call has run in {'any project' if everywhere else project}", "See `remit audit list`."
        )
    grant = records.authority().grant_for(ran[0].agent or "", ran[0].project or "")
    heading = f"The least Grant that covers {counted(len(ran), 'call')}. Read it before you issue it."
    if partial := sum(bool(receipt.effects_left_out) for receipt in ran):
        heading += f"\n# {partial:,} of them had more effects than a receipt lists, and may not be covered."
    seen = ((effect, receipt.project or "") for receipt in ran for effect in receipt.effects)
    terms = suggest_grant(seen, parse_terms(grant.terms) if grant else Terms(), heading)
    terminal.print_json({"calls": len(ran), "terms": terms}) if json else terminal.print_document(terms)


def _past(since: str, session: str | None) -> Iterator[Receipt]:
    earliest = times.now() - times.parse_duration(since)
    with upkeep.open_ledger(Home.locate()) as ledger:
        for receipt in ledger.newest_first():
            if receipt.time and receipt.time < earliest:
                return
            if receipt.session != CHECK_SESSION and (receipt.session or "").startswith(session or ""):
                yield receipt


def _fields(receipt: Receipt, again: Rejudged) -> dict[str, Any]:
    fields = {"id": receipt.id, "tool": receipt.tool, "was": again.before}
    if again.decision is None:
        return fields | {"reason": again.obstacle}
    return fields | {"would_be": again.decision.verdict, "rule": again.decision.rule, "reason": again.decision.reason}


def _row(receipt: Receipt, again: Rejudged) -> list[Piece]:
    verdict, rule = (again.decision.verdict, again.decision.rule) if again.decision else ("", "")
    return [str(receipt.id), terminal.verdict(again.before), terminal.verdict(verdict), rule, summary(receipt)]
