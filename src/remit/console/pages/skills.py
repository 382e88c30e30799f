"""Importing, updating and removing Skills. What is installed is the private copy that was shown."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response

from remit.console import replies
from remit.console.desk import AtDesk, Desk
from remit.console.forms import Box, Text
from remit.console.reviews import Review
from remit.core import limits
from remit.core.calls import digest_of_value
from remit.core.errors import RemitError, UsageError
from remit.core.home import users_home
from remit.hosts.registry import HOSTS, host_named
from remit.skills import installed, installing, permissions, sources
from remit.skills.installed import Copy
from remit.skills.installing import Staged, Step
from remit.skills.scanner.findings import Admission, with_accepted

router = APIRouter(prefix="/agents/skills")


# What the commands advise, and the same for a person at these pages.
_REMEDIES = {
    r"pass --allow-private": 'tick "The source may be on a private network", under More choices',
    r"Pick one with --skill": 'Name one in "Which Skill", under More choices',
    r"Name one with --host.*": "Tick a host to install it for.",
    r"To replace it: remit skills update .*": "To replace it, first remove it on its page under Skills.",
    r"approve it as it is: remit skills add .*": "approve it as it is with Scan and pin, on its page under Skills.",
}


class _Offer(NamedTuple):
    """What installing a review would do now. `due` leaves out the copies that are current."""

    staged: Staged
    steps: list[Step]
    due: list[Step]
    wider: list[str]

    @property
    def earlier(self) -> Copy | None:
        return next((step.earlier for step in self.due if step.earlier), None)

    @property
    def digest(self) -> str:
        return digest_of_value([[step.folder, step.terms, step.earlier and step.earlier.grant.id] for step in self.due])


@router.get("/import")
def show_import(request: Request, desk: AtDesk) -> Response:
    hosts = [(host, host.is_found(desk.environment)) for host in HOSTS.values()]
    return replies.page(request, "agents/import.html", hosts=sorted(hosts, key=lambda each: not each[1]))


@router.post("/import")
def stage_import(
    request: Request,
    desk: AtDesk,
    source: Text,
    host: Annotated[list[str] | None, Form()] = None,
    skill: Text = "",
    ref: Text = "",
    key: Text = "",
    private: Box = False,
    in_place: Box = False,
) -> Response:
    if not (host or in_place):
        raise UsageError("No host is chosen", "Choose at least one.")
    signer = os.path.abspath(key.strip()) if os.path.exists(key.strip()) else key.strip()
    hosts = [host_named(each).name for each in host or ()]
    with _worded_for_pages():
        origin = sources.parse(
            _located(desk, source), ref=ref.strip() or None, skill=skill.strip() or None, is_private=private
        )
        return _to_review(request, desk, desk.reviews.open(origin, desk.authority, signer or None, hosts, []))


@router.post("/update")
def stage_update(request: Request, desk: AtDesk, folder: Text, own_edits: Box = False) -> Response:
    """The copies that came from the same source are updated together."""
    copy = _copy(desk, folder)
    same = [
        each for each in installed.named(desk.authority, copy.record.name) if each.record.source == copy.record.source
    ]
    source, folders = (sources.parse(folder), [folder]) if own_edits else (copy.record.source, [e.folder for e in same])
    signer = copy.record.signer[0] if copy.record.signer else None
    return _to_review(request, desk, desk.reviews.open(source, desk.authority, signer, [], folders))


@router.get("/review/{name}")
def review(request: Request, desk: AtDesk, name: str) -> Response:
    offer = _offer(desk, desk.reviews.get(name))
    earlier, scan, files, room = offer.earlier, offer.staged.scan, [], limits.CONSOLE_DIFF_LINES
    for change in installed.changes(earlier.record.files, offer.staged.files) if earlier else ():
        lines = installing.text_difference(offer.staged, earlier, change.path)[2:] if earlier and room > 0 else []
        files.append((change, lines[:room], len(lines) > room or room <= 0))
        room -= len(lines)
    narrower = permissions.difference(earlier.record.permissions, scan.permissions).narrower if earlier else []
    return replies.page(
        request,
        "agents/review.html",
        name=name,
        offer=offer,
        files=files,
        verbs=permissions.VERBS,
        may=permissions.grouped(scan.permissions),
        wider=permissions.grouped(offer.wider),
        narrower=permissions.grouped(narrower),
    )


@router.post("/review/{name}")
def install(
    request: Request, desk: AtDesk, name: str, seen: Text, reviewed: Box = False, wider: Box = False
) -> Response:
    offer = _offer(desk, desk.reviews.get(name))
    scan = offer.staged.scan
    if offer.digest != seen:
        raise RemitError("What is installed has changed since this page was shown", "Reload it.")
    if scan.verdict is Admission.REVIEW and not reviewed:
        raise RemitError(f"{scan.name} needs review", "Read the findings, and tick the box.")
    if offer.wider and not wider:
        raise RemitError("The new version may do more than the old one", "Tick the box to agree to that.")
    asides = installing.install(desk.home, offer.staged, offer.steps, desk.sign)
    desk.reviews.end(name)
    desk.look_again()
    kept = "".join(f" The copy that was there had edits, and is now in {aside}." for aside in asides)
    return replies.done(request, "/agents/skills", f"{'Updated' if offer.earlier else 'Installed'} {scan.name}.{kept}")


@router.post("/remove")
def remove(request: Request, desk: AtDesk, folder: Text) -> Response:
    copy = _copy(desk, folder)
    aside = installing.remove(desk.home, copy, desk.sign)
    desk.look_again()
    kept = f" A copy is in {aside}." if aside else ""
    return replies.done(request, "/agents/skills", f"Removed {copy.record.name}.{kept}")


@contextlib.contextmanager
def _worded_for_pages() -> Iterator[None]:
    try:
        yield
    except RemitError as error:
        remedy = error.remedy
        for advice, instead in _REMEDIES.items():
            remedy = re.sub(advice, instead, remedy, count=1)
        raise RemitError(error.problem, remedy) from None


def _located(desk: Desk, source: str) -> str:
    source = source.strip()
    return users_home(desk.environment) + source[1:] if source.startswith("~/") else source


def _copy(desk: Desk, folder: str) -> Copy:
    if copy := installed.copy_in(desk.authority, folder):
        return copy
    raise RemitError("remit has no Skill installed there any more", "Reload the page.")


def _to_review(request: Request, desk: Desk, name: str) -> Response:
    """What would stop it is said beside the form, with what was typed still there."""
    try:
        offer = _offer(desk, desk.reviews.get(name))
    except RemitError:
        desk.reviews.end(name)
        raise
    if offer.due:
        return replies.done(request, f"/agents/skills/review/{name}")
    desk.reviews.end(name)
    return replies.done(request, "", f"{offer.staged.scan.name} is up to date.")


def _offer(desk: Desk, review: Review) -> _Offer:
    authority = desk.authority
    staged = replace(review.staged, scan=with_accepted(review.staged.scan, installed.accepted_findings(authority)))
    if review.folders:
        steps = [installing.step_to_update(staged, _copy(desk, folder)) for folder in review.folders]
    else:
        hosts = list(map(host_named, review.hosts))
        steps = installing.steps_to_add(staged, hosts, authority, desk.environment, desk.project)
    due = [step for step in steps if not installing.is_current(staged, step)]
    return _Offer(staged, steps, due, installing.wider(staged, due))
