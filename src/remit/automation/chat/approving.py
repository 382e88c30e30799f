"""Reviewing and answering holds in a chat. Only a listed approver may, and only in that approver's channel."""

import json
import re
from collections.abc import Callable

from remit.agents.unattended import ApprovalChannel
from remit.automation.chat.channels import Channel
from remit.automation.chat.platform import Heard
from remit.automation.destinations import Chat
from remit.automation.holds import Answer, Held, Holds, View
from remit.automation.legs import notice
from remit.automation.roster import Roster
from remit.automation.work import NewJob, Work
from remit.core.errors import RemitError
from remit.core.labels import Sensitivity
from remit.core.text import visible

COMMAND = re.compile(
    r"(?i)\s*(?:(holds)|(show|deny|approve)\s+`?([0-9a-f-]{8,36})`?(?:\s+`?((?:sha256:)?[0-9a-f]{1,64})`?)?)\s*",
    re.ASCII,
)

_LISTED = 20


def notices(roster: Roster, work: Work, name: str, view: View) -> list[NewJob]:
    """Return the jobs that tell of a hold. None holds any of the call's arguments."""
    text = f"{work.agent} is waiting to use {view.tool}. To review it, say: show {name[:8]}"
    places = (Chat(each.platform, each.channel_id) for each in roster.settings.escalation.approval_channels)
    asked_in = [each for each in work.delivery.channels if isinstance(each, Chat) and work.trigger == "chat"]
    waiting = f"That needs a person's approval, and I am waiting for it (hold {name[:8]})."
    return [
        *(notice(name, work.agent, each, text) for each in places),
        *(notice(name, work.agent, each, waiting) for each in asked_in),
    ]


def desks_of(roster: Roster, channel: Channel, heard: Heard) -> list[ApprovalChannel]:
    """A name can be given to another channel, so only the id counts."""
    desks = roster.settings.escalation.approval_channels
    own = (channel.platform, channel.name.lower())
    return [each for each in desks if each.platform.lower() in own and each.channel_id == heard.place.channel]


def obey(holds: Holds, command: re.Match[str], can_post: Callable[[str], bool]) -> str:
    """Return the reply. `can_post` says whether a text would be shown whole and unchanged."""
    if command[1]:
        lines = (f"{each.id[:8]}  {each.agent}: {each.view.tool}" for each in holds.pending(most=_LISTED))
        return "\n".join(lines) or "Nothing is waiting."
    try:
        verb, held = command[2].lower(), holds.get(command[3])
        if verb == "deny":
            holds.answer(held, Answer(None, "chat"))
            return f"Denied {held.id[:8]}."
        if held.view.label is not Sensitivity.PUBLIC or not can_post(whole := _whole(held)):
            return f"That call cannot be shown whole here. Review it with: remit jobs approve {held.id[:8]}"
        if verb == "show":
            return whole if held.status == "pending" else f"That hold is {held.status}."
        if not command[4]:
            return f"An approval needs the call's digest. Say: show {held.id[:8]}"
        holds.answer(held, Answer(command[4], "chat"))
    except RemitError as error:
        return str(error)
    return f"Approved {held.id[:8]}. It runs once."


def _whole(held: Held) -> str:
    """Each argument is one line of JSON, so that it cannot pass for a line of ours."""
    view, short = held.view, held.id[:8]
    arguments = (f"| {json.dumps({name: value}, ensure_ascii=False)[1:-1]}" for name, value in view.arguments.items())
    lines = [
        f"Hold {short}: {held.agent} would use {view.tool}",
        *arguments,
        *(f"Why: {each}" for each in view.reasons),
    ]
    return "\n".join(map(visible, [*lines, f"To approve it, say: approve {short} {view.digest}", f"Or: deny {short}"]))
