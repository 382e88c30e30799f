"""What a script's calls do to other machines and to databases."""

import re
from collections.abc import Sequence

from remit.core.effects import Kind, Place, Risk
from remit.effects import marks
from remit.effects.programs import queries
from remit.effects.programs.command import Command
from remit.effects.programs.web import fetch, is_unsafe
from remit.effects.scripts.values import NOTHING, Items, Keywords, Number, Table, Thing, Value, Values, options

_METHOD = re.compile(r"GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE", re.IGNORECASE)
_BODIES = ("data", "json", "files", "body", "content")
_SQLITE_URL = re.compile(r"(?:sqlite|duckdb)[+\w]*://(?:/|$)")


class Connections:
    def __init__(self, values: Values) -> None:
        self._values = values

    def request(
        self, command: Command, action: str, through: Thing, arguments: Sequence[Value], keywords: Keywords
    ) -> Thing:
        """Note an HTTP request, made `through` a module or a client, and return what stands for it."""
        values, given, settings = self._values, list(arguments), dict(keywords)
        for table in [argument for argument in arguments if isinstance(argument, Table)]:
            values.survey.step(len(table.entries) // 4)
            settings |= table.entries
        if len(given) + ("url" in settings) > 1 and given and _METHOD.fullmatch(values.text(given[0])):
            settings["method"] = given.pop(0)
        target = given.pop(0) if given and not isinstance(given[0], Table) else self._address(settings)
        methods = values.texts(settings.get("method", "GET"))
        has_body = (
            action in ("send", "body")
            or any(settings.get(name, NOTHING) is not NOTHING for name in _BODIES)
            or is_unsafe(methods)
            or (action == "request" and bool(given) and given[0] is not NOTHING)
        )
        # A request that was built earlier keeps its address apart from what stands for its answer.
        urls = [
            option.address if isinstance(option, Thing) and option.name == "HttpRequest" else values.text(option)
            for option in options(target)
        ]
        urls = [url if "://" in url or not through.address else f"{through.address}/{url}" for url in urls]
        if not has_body and all(url == marks.DOWNLOADED for url in urls):
            return Thing("HttpRequest", marks.DOWNLOADED, address=marks.DOWNLOADED)
        carried = values.gaps(through.text if through.name != "HttpRequest" else "", *given, *settings.values())
        values.survey.step(4 * len(urls))
        return Thing("HttpRequest", fetch(command, urls, carried, has_body=has_body), address=urls[0])

    def socket(self, command: Command, arguments: Sequence[Value]) -> str:
        """Note a raw connection, given as `(host, port)`, as `port, host` or as a table."""
        given = list(arguments[0].items if arguments and isinstance(arguments[0], Items) else arguments)[:2]
        if given and isinstance(given[0], Table):
            given = [self._address(given[0].entries)]
        elif given and isinstance(given[0], Number):
            given = [given[1] if len(given) > 1 and isinstance(given[1], str) else "localhost", given[0]]
        addresses = self._values.texts(self._values.joined(given, ":"))
        return fetch(command, addresses, "", has_body=True)

    def database(self, command: Command, name: str, location: str) -> Thing:
        """Stand for a database that is a file, or that an SQLAlchemy address names."""
        path = _SQLITE_URL.sub("", location, count=1)
        is_scratch = not path or ":memory:" in path or "mode=memory" in path
        if not is_scratch and "://" not in path and not marks.GAP.search(path):
            is_scratch = command.survey.paths.place(Kind.WRITE, command.path(path)) is Place.SCRATCH
        return Thing(name, marks.LOCAL + marks.UNKNOWN, is_scratch=is_scratch)

    def query(self, command: Command, statement: Value) -> None:
        for option in options(statement):
            given = option.entries.get("text", option.entries.get("sql", "")) if isinstance(option, Table) else option
            for text in self._values.texts(given):
                command.survey.step(1 + len(text) // 64 + text.count(";") + text.count("\n") // 2)
                if queries.is_destructive(text):
                    command.survey.run(command.survey.source, Risk.DESTROY)

    def _address(self, settings: Keywords) -> Value:
        """Put together an address that is given in parts, as Node's `http.request` takes it."""
        if "url" in settings:
            return settings["url"]
        # Settings that are not all known may name another host.
        is_whole = settings and "socketPath" not in settings and all(name.isascii() for name in settings)
        host = settings.get("hostname", settings.get("host", "localhost" if is_whole else marks.UNKNOWN))
        return self._values.joined([host, ":", settings.get("port", "80"), "/", settings.get("path", "")])
