"""What follows from a person's message: a job for an agent, the answer to a hold, or a refusal."""

import re

from remit.automation.chat import approving
from remit.automation.chat.channels import Channel, Entry
from remit.automation.chat.lines import blocks_of, screened
from remit.automation.chat.platform import Heard
from remit.automation.destinations import Chat, Delivery
from remit.automation.instance import Instance
from remit.automation.legs import notice
from remit.automation.roster import Roster
from remit.automation.store import NotFoundError, id_of
from remit.automation.work import NewJob, Work
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.redaction import redact

_ADDRESSED = re.compile(r"\s*(?:run\s+([\w.-]+)\s|([\w.-]+):)\s*(.+)", re.DOTALL | re.IGNORECASE)


class Hearing:
    def __init__(self, instance: Instance, roster: Roster, channel: Channel, heard: Heard, most_chars: int) -> None:
        self._instance, self._roster, self._channel, self._heard = instance, roster, channel, heard
        self._id, self._most_chars = id_of("chat", channel.id, heard.id), most_chars
        self._place = Chat(channel.name, heard.place.channel, heard.place.thread, heard.place.server)
        self._agent: str | None = None

    def take(self) -> None:
        """It is on disk when this returns. A message that comes again changes nothing."""
        instance, channel, heard = self._instance, self._channel, self._heard
        with instance.store.reading() as tx:
            if instance.channels.log(channel).get(tx, self._id):
                return
            user = instance.channels.users(channel).get(tx, heard.user)
        if command := approving.COMMAND.fullmatch(heard.text):
            event, reason, job = self._answer(command)
        else:
            event, reason, job = self._ask(user.roles if user else None)
        for refusal in instance.jobs.admit([job], self._roster.settings.up.queue_limit) if job else ():
            if isinstance(refusal, RemitError):
                raise refusal
        details = {"reason": reason} | ({"job_id": job.id} if job else {})
        details |= {"symbiont_user_id": user.symbiont_user_id} if user else {}
        entry = Entry(times.now(), event, heard.user, heard.place.channel, self._agent, details)
        with instance.store.writing() as tx:
            if event == "refused":
                instance.record("chat", "chat-refused", channel.name, reason)
            instance.channels.note(tx, channel, self._id, entry)

    def _answer(self, command: re.Match[str]) -> tuple[str, str, NewJob | None]:
        if not any(
            self._heard.user in each.approvers for each in approving.desks_of(self._roster, self._channel, self._heard)
        ):
            return self._refuse("Only a listed approver can review or answer a hold, in an approval channel")

        def can_post(text: str) -> bool:
            is_unchanged = screened(self._roster, self._channel.platform, text) == text == redact(text)
            return is_unchanged and len(text) <= self._most_chars

        reply = approving.obey(self._instance.holds, command, can_post)
        return "approval", " ".join(filter(None, command.groups()[:3])).lower(), self._saying(reply)

    def _ask(self, roles: tuple[str, ...] | None) -> tuple[str, str, NewJob | None]:
        """With no `roles`, the user is not mapped."""
        heard, channel, roster = self._heard, self._channel, self._roster
        blocks = [each for each in blocks_of(roster, channel.platform) if each[0].covers(heard)]
        if not blocks:
            return "ignored", "No `channel` block covers where it was said", None
        usual = next(filter(None, (*(agent for _, agent in blocks), channel.config.get("agent"))), None)
        try:
            self._agent, text = self._addressee(usual)
        except RemitError as error:
            return self._refuse(error.problem)
        for rules, _ in blocks:
            if reason := rules.refusal(self._agent, heard.user, roles or (), heard):
                return self._refuse(reason)
            if (found := rules.screen(text)).blocked:
                return self._refuse(f"That holds data that agents may not be given here: {', '.join(found.blocked)}")
            text = found.text
        work = Work(
            agent=self._agent,
            trigger="chat",
            input=text,
            outsider=None if roles is not None else f"a message in {channel.name} from a user who is not mapped",
            thread=id_of("thread", channel.id, heard.place.channel, heard.place.thread, self._agent),
            turns=limits.THREAD_TURNS,
            delivery=Delivery((self._place,)),
            attempts=3,
        )
        return "message", "It was given to the agent", NewJob(self._id, work)

    def _addressee(self, usual: str | None) -> tuple[str, str]:
        """Only where a block says who may ask for what can a message choose its agent."""
        roster, text = self._roster, self._heard.text
        if self._channel.platform in roster.chat_rules and (found := _ADDRESSED.fullmatch(text)):
            try:
                return roster.runnable(found[1] or found[2]), found[3]
            except NotFoundError:
                pass
        if usual is None and len(roster.agents) != 1:
            raise RemitError("No agent has been chosen to answer here")
        return roster.runnable(usual or next(iter(roster.agents))), text

    def _refuse(self, reason: str) -> tuple[str, str, NewJob | None]:
        return "refused", reason, self._saying(f"{reason}.")

    def _saying(self, text: str) -> NewJob | None:
        # A sending is judged as some agent's.
        agents = (each.name for each in self._roster.agents.values() if not each.is_elsewhere)
        agent = self._agent or next(agents, None)
        return notice(self._id, agent, self._place, text) if agent else None
