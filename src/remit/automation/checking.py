"""What is wrong with a .symbi file's rules and blocks, as far as the file alone can show. It needs no extra."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

from remit.agents.language.rules import file_problems
from remit.agents.language.source import Source, SourceError
from remit.agents.language.tree import Node
from remit.automation.chat.rules import ChannelRules
from remit.automation.webhooks import steps_of
from remit.core.errors import RemitError

# Where to point, and what raises `RemitError` if something is wrong there.
_Check = tuple[int, Callable[[], object]]


def can_check_times() -> bool:
    return find_spec("cronsim") is not None


def source_problems(source: Source) -> list[SourceError]:
    problems = file_problems(source)
    for offset, check in (*(_time_checks(source) if can_check_times() else ()), *_other_checks(source)):
        try:
            check()
        except SourceError as error:
            problems.append(error)
        except RemitError as error:
            problems.append(source.document.error(offset, error.problem, error.remedy))
    return sorted(problems, key=lambda each: (each.line, each.column))


def _time_checks(source: Source) -> Iterator[_Check]:
    from remit.automation.cron import Cron, moment_of, zone_of

    for block, node in zip(source.schedules, source.tree.all("schedule"), strict=True):
        yield _value_at(node, "timezone"), partial(zone_of, block.timezone)
        if block.cron:
            yield _value_at(node, "cron"), partial(Cron, block.cron, zone_of("UTC"))
        if block.at:
            yield _value_at(node, "at"), partial(moment_of, block.at, zone_of("UTC"))


def _other_checks(source: Source) -> Iterator[_Check]:
    for hook, node in zip(source.webhooks, source.tree.all("webhook"), strict=True):
        if hook.filter:
            yield _value_at(node.all("filter")[0], "json_path"), partial(steps_of, hook.filter.json_path)
    for channel, node in zip(source.channels, source.tree.all("channel"), strict=True):
        yield node.start, partial(ChannelRules, channel)


def _value_at(block: Node, key: str) -> int:
    return next((each.children[0].start for each in block.all("setting", "field") if each.text == key), block.start)
