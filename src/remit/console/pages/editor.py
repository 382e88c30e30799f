"""The Grant editor. The draft is the TOML itself: each control rewrites it, and only a previewed draft is signed."""

import os
import re
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, cast, get_args

from fastapi import APIRouter, Depends, Form, Request
from fastapi.responses import Response

from remit.authority.comparing import may_be_wider
from remit.authority.folders import present_digest
from remit.authority.records import Grant
from remit.authority.terms import Plain, Profile, Terms, parse_terms, profile_text, with_mode
from remit.console import abilities, replies, words
from remit.console.desk import AtDesk, Desk
from remit.console.forms import Text
from remit.console.preview import preview
from remit.core import limits, times
from remit.core.calls import digest_of_value
from remit.core.decisions import Mode
from remit.core.effects import Kind
from remit.core.errors import RemitError, UsageError
from remit.core.text import diff_lines
from remit.effects.repository import find_project
from remit.gate.changes import Issue
from remit.hosts.registry import HOSTS

router = APIRouter(prefix="/permissions/editor")


_ORIGIN = "the console"
_TEXT = "The Grant's text"


@dataclass(slots=True)
class Draft:
    """`editing` is the Grant that it began as. `expires` is a duration, `never`, or `same` as that Grant."""

    terms: str
    agent: str = ""
    project: str = ""
    expires: str = "never"
    editing: str = ""

    def __post_init__(self) -> None:
        # A browser sends every line end as CRLF.
        self.terms = self.terms.replace("\r\n", "\n").removeprefix("\ufeff")
        if len(self.terms.encode()) > limits.DOCUMENT_BYTES:
            raise RemitError(f"A Grant is at most {limits.DOCUMENT_BYTES // limits.KIB} KiB")


class _NewRule(NamedTuple):
    """What is in the fields for a rule. It is no part of the draft until it is added."""

    verdict: Plain = "allow"
    effect: Kind = Kind.WRITE
    targets: str = ""


async def _draft(
    terms: Text = "", agent: Text = "", project: Text = "", expires: Text = "never", editing: Text = ""
) -> Draft:
    return Draft(terms, agent, project, expires, editing)


_Drafted = Annotated[Draft, Depends(_draft)]


@router.get("")
def editor(request: Request, desk: AtDesk, grant: str = "", profile: Profile = "read-only") -> Response:
    draft = Draft(profile_text(profile))
    if edited := _edited(desk, grant):
        expires = "same" if edited.expires_at and not edited.has_expired(times.now()) else "never"
        draft = Draft(edited.terms, edited.agent or "", edited.project or "", expires, edited.id)
    return replies.page(request, "permissions/editor.html", **_context(desk, draft), rule=_NewRule(), outlook=None)


@router.post("/change")
def change(
    request: Request,
    desk: AtDesk,
    draft: _Drafted,
    do: Text = "preview",
    mode: Annotated[Mode, Form()] = Mode.BLOCK,
    rule_verdict: Annotated[Plain, Form()] = "allow",
    rule_effect: Annotated[Kind, Form()] = Kind.WRITE,
    rule_targets: Text = "",
) -> Response:
    _parsed(draft.terms)
    rule = _NewRule(rule_verdict, rule_effect, rule_targets)
    match do.split():
        case ["set", name, verdict] if verdict in get_args(Plain):
            draft.terms = abilities.with_ability(draft.terms, name, cast(Plain, verdict))
        case ["add"]:
            targets = [line.strip() for line in rule_targets.splitlines() if line.strip()]
            draft.terms = abilities.with_targets(draft.terms, rule_verdict, rule_effect, targets)
            rule = rule._replace(targets="")
        case ["remove", name]:
            draft.terms = abilities.without_rule(draft.terms, name)
        case ["mode"]:
            draft.terms = with_mode(draft.terms, mode)
    context = _context(desk, draft)
    outlook = preview(desk, context["issue"])
    return replies.part(request, "permissions/draft.html", **context, rule=rule, outlook=outlook)


@router.post("/sign")
def sign(request: Request, desk: AtDesk, draft: _Drafted, seen: Text = "", rule_targets: Text = "") -> Response:
    if rule_targets.strip():
        raise RemitError("The rule that you typed is not in the draft", "Press Add the rule, or empty its field.")
    with desk.gate():
        context = _context(desk, draft)
        if context["seen"].partition(" ")[0] != seen.partition(" ")[0]:
            raise RemitError("This is not the draft that was previewed", "Preview it again.")
        if context["seen"] != seen:
            problem = "The Grant in force was replaced or revoked elsewhere since the preview"
            raise RemitError(problem, "Preview the draft again to see what it would change now.")
        [grant] = desk.sign(context["issue"])
    desk.look_again()
    return replies.done(
        request, f"/permissions/grants/{grant.id}", "The Grant is signed, and applies from the next call."
    )


def _parsed(text: str) -> Terms:
    """The draft is no file, so a mistake is named by its line alone."""
    if not text.strip():
        raise RemitError("The Grant's text is empty", "Type its terms, or reload the page to start again.")
    try:
        return parse_terms(text, _TEXT)
    except RemitError as error:
        problem = re.sub(rf"^{_TEXT}:(\d+):", r"Line \1 of the Grant's text:", error.problem)
        raise RemitError(problem, error.remedy) from None


def _edited(desk: Desk, name: str) -> Grant | None:
    record = desk.authority.find(name) if name else None
    if record is not None and not isinstance(record, Grant):
        raise RemitError(f"{name} is not a Grant")
    return record


def _issue(desk: Desk, draft: Draft, agents: list[str]) -> Issue:
    edited, project = _edited(desk, draft.editing), os.path.expanduser(draft.project.strip())
    if draft.agent and draft.agent not in agents:
        raise UsageError(f"{draft.agent} is not an agent")
    if project and not (edited and project == edited.project):
        if not (os.path.isabs(project) and project.isprintable() and os.path.isdir(project)):
            raise UsageError(f"{project} is not a folder", "Give the project's whole path, or leave it empty.")
        project = find_project(os.path.realpath(project))
    kept = edited.expires_at if edited else None
    expires_at = kept if draft.expires == "same" else None if draft.expires == "never" else times.after(draft.expires)
    origin = edited.origin.removesuffix(", edited") + ", edited" if edited else _ORIGIN
    if edited and edited.skill:
        if desk.authority.state(edited, times.now()) == "replaced":
            raise RemitError("This Grant was replaced elsewhere", "Edit the one that is now under Permissions.")
        # A Skill's Grant is for the content that was approved, and editing it must not approve other content.
        if desk.authority.skill_grant(edited.skill, present_digest(edited.skill), times.now()) != edited:
            raise RemitError("That Skill has changed, or its Grant has ended", "Review it under Agents first.")
        return Issue(draft.terms, origin, expires_at=expires_at, skill=edited.skill)
    return Issue(draft.terms, origin, draft.agent or None, project or None, expires_at)


def _context(desk: Desk, draft: Draft) -> dict[str, Any]:
    terms, authority, edited = _parsed(draft.terms), desk.authority, _edited(desk, draft.editing)
    with desk.index() as index:
        named = [each.agent for each in authority.agents_grants if each.agent]
        agents = [each for each in dict.fromkeys([*HOSTS, *index.agents(), *named]) if each]
    issue = _issue(desk, draft, agents)
    replaced = authority.grant_of_scope(issue.agent, issue.project, issue.skill)
    current = replaced or authority.grant_for(issue.agent or "", issue.project or "")
    is_live = current is not None and not current.has_expired(times.now())
    before, after = abilities.standings(current.terms) if current and is_live else [], abilities.standings(draft.terms)
    digest = digest_of_value([issue.terms, issue.agent, issue.project, issue.skill, draft.expires])
    return {
        "draft": draft,
        "issue": issue,
        "edited": edited,
        "edited_state": edited and authority.state(edited, times.now()),
        "terms": terms,
        "agents": agents,
        "projects": [each.path for each in desk.inventory.assets if each.kind == "project"][:100],
        "standings": after,
        "listed": [line for line in words.rule_lines(terms) if line.targets],
        "current": current,
        "replaced": replaced,
        "changes": [(old, new) for old, new in zip(before, after, strict=False) if old.verdict != new.verdict],
        "is_wider": not (current and is_live) or may_be_wider(draft.terms, current.terms),
        "difference": diff_lines(replaced.terms, draft.terms, "")[2:] if replaced else [],
        "seen": f"{digest} {current and current.id}",
    }
