"""What the pages point at is there: files, headings, tests, commands, flags, extras and make targets."""

import ast
import re
import shlex
import tomllib
from functools import cache
from urllib.parse import unquote

import pytest
from cyclopts import CycloptsError

from remit.cli.commands import build_app
from tests.support.pages import CHECKOUT, PAGES, Page, name_of

each_page = pytest.mark.parametrize("path", PAGES, ids=name_of)
read, command_line = cache(Page), cache(build_app)


def remit_commands(text):
    """Return the words after each `remit` that starts a command in a line of shell."""
    lexer = shlex.shlex(text.replace("\\\n", " "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, commands = True, [[]]
    for word in lexer:
        commands.append([word]) if set(word) <= set(lexer.punctuation_chars) else commands[-1].append(word)
    for words in commands:
        while words and re.fullmatch(r"[;&|(]+|sudo|\w+=.*", words[0]):
            words = words[1:]
        if words[:1] == ["remit"]:
            yield words[1:]


def fault_in_command(words):
    """Brackets mark what is optional."""
    try:
        command_line().parse_args([each.strip("[]") for each in words], exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return str(error)
    return None


def fault_in_mention(span):
    """A mention in prose may leave out what is required, so only its names and flags are checked."""
    words = re.sub(r"'.*?'|[\[\]]", " ", span).partition(" -- ")[0].split()[1:]
    words = [each for each in words if each not in ("--help", "--version")]
    _, apps, rest = command_line().parse_commands(words)
    if not (app := apps[-1]).default_command:
        return next((f"no command {each}" for each in rest if re.fullmatch("[a-z][a-z-]*", each)), None)
    known = {name for each in app.assemble_argument_collection() for name in each.names}
    flags = (flag for each in rest for flag in each.split("|") if re.fullmatch("--?[a-z][a-z.-]*", flag))
    return next((f"no flag {each}" for each in flags if each not in known), None)


def fault_in_link(path, link):
    name, _, anchor = unquote(link).partition("#")
    if not (target := (path.parent / name).resolve() if name else path).exists():
        return "no such file"
    return "no such heading" if anchor and anchor not in read(target).anchors else None


def fault_in_path(span):
    name, _, test = span.partition("::")
    if not list(CHECKOUT.glob(name)):
        return "no such file"
    if test and test not in (getattr(each, "name", "") for each in ast.parse((CHECKOUT / name).read_text()).body):
        return "no such test"
    return None


def faults(check, things):
    return {str(each): fault for each in things if (fault := check(each))}


def verbs_of(app):
    return {name for name in app if not name.startswith("-") and app[name].show}


@each_page
def test_each_command_parses(path):
    lines = [line for block in read(path).blocks if block.language == "sh" for line in block.commands]
    assert faults(fault_in_command, [words for line in lines for words in remit_commands(line)]) == {}
    assert faults(fault_in_mention, [each for each in read(path).spans if each.startswith("remit ")]) == {}


@each_page
def test_each_link_leads_somewhere(path):
    links = [each for each in read(path).links if not re.match("https?://", each)]
    assert faults(lambda link: fault_in_link(path, link), links) == {}


@each_page
def test_each_test_file_extra_and_target_that_is_named_exists(path):
    page = read(path)
    assert (
        faults(
            fault_in_path, [each for each in page.spans if re.fullmatch(r"(tests|src/remit|benchmarks|fuzz)/\S*", each)]
        )
        == {}
    )
    extras = re.findall(r'"\.\[([\w,]+)\]"', page.text) + re.findall(r"\bextra(?:\]\(\S+\))?\s`(\w+)`", page.text)
    assert {name for each in extras for name in each.split(",")} <= declared_extras()
    targets = {each.split()[1] for each in page.spans if each.startswith("make ")}
    assert targets <= set(re.findall(r"^([\w-]+):", (CHECKOUT / "Makefile").read_text(), re.M))


def declared_extras():
    return set(tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"])


def test_the_checks_find_what_is_wrong():
    lines = ["A=$(remit audit lst) | jq", "sudo remit pause > x", "remit trust 'remit x' --jsn  # remit y"]
    assert len(faults(fault_in_command, [words for line in lines for words in remit_commands(line)])) == 3
    assert faults(fault_in_mention, ["remit audit lst", "remit allow ID --session|--never", "remit allow"]) == {
        "remit audit lst": "no command lst",
        "remit allow ID --session|--never": "no flag --never",
    }
    assert [
        fault_in_link(CHECKOUT / "README.md", each) for each in ("absent.md", "docs/ledger.md#absent", "#limits")
    ] == ["no such file", "no such heading", None]
    assert [fault_in_path(f"tests/docs/{each}") for each in ("absent.py", "test_pages.py::test_absent")] == [
        "no such file",
        "no such test",
    ]


def test_the_readme_leads_to_every_page():
    linked = {CHECKOUT / each.partition("#")[0] for each in read(CHECKOUT / "README.md").links}
    assert set(CHECKOUT.glob("docs/**/*.md")) - linked == set()


def test_every_command_and_extra_can_be_looked_up():
    listed = re.findall(
        r"\[`([\w-]+)`\]\(\S+?\)(?: \((.*?)\))?", read(CHECKOUT / "docs/commands.md").text.partition("\n## ")[0]
    )
    app = command_line()
    assert {name: set(filter(None, verbs.split(", "))) for name, verbs in listed} == {
        name: verbs_of(app[name]) for name in verbs_of(app)
    }
    assert declared_extras() <= set(read(CHECKOUT / "docs/install.md").spans)


def test_each_enforced_claim_names_a_test():
    section = read(CHECKOUT / "docs/security.md").text.partition("## What is enforced")[2].partition("\n## ")[0]
    claims = section.split("\n- ")[1:]
    assert claims
    assert [each for each in claims if "::test_" not in each] == []


def test_the_pages_that_messages_name_exist():
    source = "".join(path.read_text() for path in CHECKOUT.glob("src/**/*.py"))
    named = re.findall(r"docs/([\w/-]+)\.md", source) + re.findall(r"`remit docs ([a-z/-]+)`", source)
    assert named
    assert [each for each in named if not (CHECKOUT / f"docs/{each}.md").exists()] == []
    assert "See docs/" not in source
