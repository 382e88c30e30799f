"""Attaching to a `remit up`, and the schedules and chat channels of this project or of that server."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from remit.agents.project import under_real_variables
from remit.core.addresses import is_loopback
from remit.core.errors import RemitError, UsageError
from remit.core.text import counted
from remit.gate import projects
from remit.shell.commands import authoring
from remit.shell.commands.base import first_word, needed, words_of
from remit.shell.lines import hint, line, table
from remit.shell.link import Link, address_of
from remit.shell.remote import Moment, Remote, facts, when

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

CRON_VERBS = ("list", "add", "status", "run", "pause", "resume", "remove", "history")
PLATFORMS = ("slack", "teams", "mattermost")

_TOKEN = "REMIT_API_TOKEN"
# The flags of `remit cron add` that the API has a field for.
_SCHEDULE = {
    "name": "name",
    "agent": "agent_name",
    "cron": "cron_expression",
    "at": "at",
    "tz": "timezone",
    "input": "input",
}


class _Schedule(Struct):
    job_id: str
    name: str
    cron_expression: str
    timezone: str
    status: str
    next_run: Moment | None


class _Run(Struct):
    run_id: str
    started_at: Moment
    status: str
    error: str | None


class _History(Struct):
    history: list[_Run]


class _Channel(Struct):
    id: str
    name: str
    platform: str
    status: str


async def attach(work: "Workspace", rest: str) -> None:
    address, *more = words_of(needed(rest, "/attach https://agents.example.org"))
    url, given = address_of(address), _options(more, ["token"]).get("token")
    # A key that is lying about goes to no other machine unless the user says so.
    key = _variable(work, given) if given else _variables(work).get(_TOKEN) if is_loopback(url.host) else None
    if not (key := key or await work.window.secret(f"API key for {url}")):
        work.say(hint("Nothing was changed."))
        return
    remote = Remote(Link(url, key))
    try:
        agents = await remote.agents()
    except BaseException:
        await remote.link.close()
        raise
    await _change_to(work, remote)
    work.say(
        line(
            ("Attached", "green"), f" to {remote.title}, which has {counted(len(agents), 'agent')}. /detach comes back."
        )
    )


async def detach(work: "Workspace", _: str) -> None:
    work.say(
        line(f"Detached from {work.remote.title}. Its jobs go on." if work.remote else "The shell is not attached.")
    )
    if work.remote:
        await _change_to(work, None)


async def cron(work: "Workspace", rest: str) -> None:
    verb, after = first_word(rest or "list")
    if verb == "add" and after and not after.startswith("-") and not work.remote:
        await authoring.assist(work, f"Add a schedule block to an agent's file: {after}")
        return
    words = words_of(after)
    # Symbiont gives history an id with no flag before it.
    words = ["--job"] * (verb == "history" and bool(words) and not words[0].startswith("-")) + words
    await (_cron_there(work, work.remote.link, verb, words) if work.remote else work.remit("cron", verb, *words))


async def channels(work: "Workspace", rest: str) -> None:
    if not work.remote:
        await work.remit("chat", "status", *words_of(rest))
        return
    rows = [[each.name, each.platform, each.status] for each in await work.remote.link.get(list[_Channel], "channels")]
    work.say(*table(rows, ["NAME", "PLATFORM", "STATUS"]) if rows else [line("No channel is connected.")])


async def connect(work: "Workspace", rest: str) -> None:
    from remit.automation.chat.platforms import KEYS, OPTIONAL_KEYS, SECRET_KEYS

    platform, *more = words_of(needed(rest, "/connect slack --agent AGENT"))
    if (platform := platform.lower()) not in KEYS:
        raise UsageError("There is no such platform", f"Use one of: {', '.join(KEYS)}.")
    config = _options(more, ["name", "agent", *KEYS[platform], *OPTIONAL_KEYS[platform]])
    name, secret_keys = config.pop("name", platform), [each for each in KEYS[platform] if each in SECRET_KEYS]
    if missing := [f"--{each.replace('_', '-')}" for each in KEYS[platform] if each not in (*config, *secret_keys)]:
        raise UsageError(
            f"{platform} needs {', '.join(missing)}", "Its secrets are asked for. See `remit docs chat-platforms`."
        )
    for key in secret_keys:
        value = _variable(work, config[key]) if key in config else await work.window.secret(f"The {key} for {platform}")
        if not value:
            work.say(hint("Nothing was changed."))
            return
        config[key] = value
    if work.remote:
        await _connect_there(work, work.remote.link, name, platform, config)
        return
    # Only the user can read a process's environment, and anyone its arguments.
    hidden = {f"REMIT_CHAT_{key.upper()}": config.pop(key) for key in secret_keys}
    config |= {key: f"env:{variable}" for key, variable in zip(secret_keys, hidden, strict=True)}
    settings = (f"--set={key}={value}" for key, value in config.items())
    await work.remit("chat", "connect", platform, f"--name={name}", *settings, variables=hidden)


async def disconnect(work: "Workspace", rest: str) -> None:
    name, *more = words_of(needed(rest, "/disconnect slack"))
    if not work.remote:
        await work.remit("chat", "disconnect", name, *more)
        return
    await work.remote.link.ask("DELETE", object, "channels", name)
    work.say(line(f"Disconnected {name}."))


async def _connect_there(work: "Workspace", link: Link, name: str, platform: str, config: dict[str, str]) -> None:
    made = await link.post(_Channel, "channels", name=name, platform=platform, config=config)
    try:
        await link.post(object, "channels", made.id, "start")
        if not (await link.get(dict[str, Any], "channels", made.id, "health")).get("connected"):
            raise RemitError(f"{link.title} could not sign in to {platform} with those credentials")
    except RemitError:
        await link.ask("DELETE", object, "channels", made.id)
        raise
    work.say(line(f"Connected {made.name} on {link.title}."))


async def _cron_there(work: "Workspace", link: Link, verb: str, words: list[str]) -> None:
    if verb not in CRON_VERBS:
        raise UsageError(f"There is no /cron {verb}", f"Use one of: {', '.join(CRON_VERBS)}.")
    if verb == "add":
        given = _options([each for each in words if each != "--one-shot"], [*_SCHEDULE, "policy"])
        body = {_SCHEDULE[name]: value for name, value in given.items() if name in _SCHEDULE}
        policies = [given["policy"]] if "policy" in given else []
        await link.post(object, "schedules", **body, policy_ids=policies, one_shot="--one-shot" in words)
    every = await link.get(list[_Schedule], "schedules")
    if verb in ("add", "list"):
        rows = [
            [each.job_id[:8], each.name, each.status, when(each.next_run), f"{each.cron_expression} {each.timezone}"]
            for each in every
        ]
        work.say(*table(rows, ["ID", "NAME", "STATUS", "NEXT", "WHEN"]) if rows else [line("There are no schedules.")])
        return
    wanted = needed("".join(words[-1:]), f"/cron {verb} NAME")
    found = [each for each in every if each.name == wanted] or [
        each for each in every if each.job_id.startswith(wanted)
    ]
    if len(found) != 1:
        raise RemitError(f"{counted(len(found), 'schedule')} of {link.title} fit {wanted}", "/cron lists them.")
    place = "schedules", found[0].job_id
    if verb == "status":
        work.say(*facts(await link.get(dict[str, Any], *place)))
    elif verb == "history":
        runs = (await link.get(_History, *place, "history", limit=20)).history
        work.say(
            *table([each.run_id[:8], when(each.started_at), each.status, each.error or ""] for each in runs)
            or [line("It has not run.")]
        )
    else:
        await (
            link.ask("DELETE", object, *place)
            if verb == "remove"
            else link.post(object, *place, "trigger" if verb == "run" else verb)
        )
        work.say(line(f"{'Queued a run of' if verb == 'run' else verb.title() + 'd'} {found[0].name}."))


async def _change_to(work: "Workspace", remote: Remote | None) -> None:
    before, work.remote, work.waiting, work.conversation.focus = work.remote, remote, [], ""
    if before:
        before.leave()
        await before.link.close()
    await work.look_for_holds()


def _options(words: Sequence[str], known: Collection[str]) -> dict[str, str]:
    """Each is `--name VALUE` or `--name=VALUE`."""
    found, rest = dict[str, str](), iter(words)
    for word in rest:
        flag, has_value, value = word.partition("=")
        name = flag.removeprefix("--").replace("-", "_")
        if (
            not flag.startswith("--")
            or name not in known
            or name in found
            or not (value := value if has_value else next(rest, ""))
        ):
            flags = ", ".join(f"--{each.replace('_', '-')}" for each in known)
            raise UsageError("That line is not understood", f"Here it takes each of these once, with a value: {flags}.")
        found[name] = value
    return found


def _variables(work: "Workspace") -> dict[str, str]:
    return under_real_variables(projects.read_variables(work.root))


def _variable(work: "Workspace", reference: str) -> str:
    if value := _variables(work).get(name := reference.removeprefix("env:")):
        return value
    raise RemitError(f"{name} is not set", "Put it in .env, or leave it out and you are asked.")
