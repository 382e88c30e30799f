"""HTTP clients: what they fetch, what they send, and where they put the answer."""

import os
import re

from remit.effects import marks
from remit.effects.network import endpoint
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.roles import apply_options

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_CURL_DATA = "-d --data --data-raw --data-binary --data-ascii --data-urlencode --json -F --form --form-string"
_CURL_EXTRAS = "-H --header -u --user -A --user-agent -b --cookie -e --referer --url-query --oauth2-bearer --variable"
_ACCEPTS = re.compile(r"(?i)(?:(?:accept|content-type): ?(?:\*/\*|text/(?:html|plain)|application/(?:json|xml))){0,2}")
# How each option names a file to send.
_CURL_ATTACHMENTS = {
    "-d --data --data-binary --data-ascii --json -H --header": re.compile(r"@(.+)"),
    "--data-urlencode --url-query --variable": re.compile(r"[^=@]*@(.+)"),
    "-F --form": re.compile(r'[^=]*=[@<]"?([^;"]+)'),
}


def fetch(command: Command, urls: list[str], carried: str, *, has_body: bool) -> str:
    """Note requests that carry `carried` besides their address, and return what stands for the answers."""
    survey, answer = command.survey, ""
    for url in urls:
        if url.lower().startswith("file:"):
            path = re.sub(r"(?i)^file:(?://[^/]*)?", "", url)
            answer += command.read(path)
            command.write(path if has_body else "-")
            continue
        where = endpoint(url)
        is_own = bool(survey.secret_variables) and all(map(where.owns, survey.secret_variables))
        # A secret that was encoded, or that a script read, no longer says whose it is.
        own = marks.SECRET if is_own else where.own_secret()
        sends = has_body or marks.is_local(survey.scan(carried).replace(own, ""))
        note = None if sends or _ACCEPTS.fullmatch(carried) else "with headers or a query"
        survey.reach(url, sends=sends, note=note, carried=carried)
        answer += marks.LOCAL if where.is_loopback else marks.DOWNLOADED
    return answer


def _save(command: Command, answer: str, files: list[str]) -> str:
    for file in files:
        command.write(file, answer)
    return answer if not files or any(file in ("-", "/dev/stdout") for file in files) else ""


def _remote_names(urls: list[str], folder: list[str]) -> list[str]:
    names = (os.path.basename(re.split(f"[?#{marks.ONE}]", url)[0]) or "index.html" for url in urls)
    return [os.path.join(*folder[:1], marks.PLAIN if marks.GAP.search(name) else name) for name in names]


def is_unsafe(methods: list[str]) -> bool:
    return any(method.upper() not in _SAFE_METHODS for method in methods)


def curl(command: Command, entry: Entry, parsed: Parsed) -> str:
    apply_options(command, entry, parsed)
    urls = parsed.operands + parsed.values("--url")
    data, uploads = parsed.values(_CURL_DATA), parsed.values("-T --upload-file")
    carried = "".join(map(command.read, uploads))
    carried += "".join(data + parsed.values(_CURL_EXTRAS))
    for names, form in _CURL_ATTACHMENTS.items():
        for attached in filter(None, map(form.match, parsed.values(names))):
            carried += command.read(attached[1]) + marks.LOCAL
    if parsed.has("-K --config", exactly=True):
        command.survey.unknown("curl takes its options from a file")
    has_body = bool(uploads or (data and not parsed.has("-G --get"))) or is_unsafe(parsed.values("-X --request"))
    answer = fetch(command, urls + parsed.values("-x --proxy"), carried, has_body=has_body)
    if parsed.has("--resolve --connect-to", exactly=True) and (has_body or marks.is_local(carried)):
        command.survey.unknown("curl is told to connect to another host than the address names")
    folder = parsed.values("--output-dir")
    files = [os.path.join(*folder[:1], file) for file in parsed.values("-o --output")]
    files += _remote_names(urls, folder) if parsed.has("-O --remote-name --remote-name-all") else []
    return _save(command, answer, files)


def wget(command: Command, entry: Entry, parsed: Parsed) -> str:
    apply_options(command, entry, parsed)
    urls = parsed.operands + [marks.UNKNOWN for _ in parsed.values("-i --input-file")]
    has_body = parsed.has("--post-file --body-file --post-data --body-data") or is_unsafe(parsed.values("--method"))
    answer = fetch(command, urls, "".join(parsed.values("--header -U --user-agent --password")), has_body=has_body)
    if parsed.has("--spider"):
        return ""
    files = parsed.values("-O --output-document") or _remote_names(urls, parsed.values("-P --directory-prefix"))
    return _save(command, answer, files)


def httpie(command: Command, _entry: Entry, parsed: Parsed) -> str:
    operands = parsed.operands
    methods = operands[:1] if len(operands) > 1 and operands[0].isalpha() and "localhost" not in operands[0] else []
    url, *items = operands[len(methods) :] or [""]
    has_body = is_unsafe(methods) or command.stdin not in (None, "", marks.OPEN_INPUT) or parsed.has("--raw")
    for item in items:
        separator = re.search(r"==|:=@|=@|:=|[=@:]", item)
        has_body = has_body or not separator or separator[0] not in ("==", ":")
        if separator and separator[0].endswith("@"):
            command.read(item[separator.end() :])
    answer = fetch(command, ["localhost" + url if url.startswith(":") else url], "".join(items), has_body=has_body)
    return _save(command, answer, parsed.values("-o --output"))


def lookup(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """DNS and ping, which can carry data out in a name."""
    for word in parsed.operands:
        if "." in word or marks.GAP.search(word):
            command.survey.reach(word.removeprefix("@"))
    return marks.DOWNLOADED


HANDLERS = {handler.__name__: handler for handler in (curl, wget, httpie, lookup)}
