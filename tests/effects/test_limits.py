"""No command, however odd or large, may crash the analyser or be allowed unread."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core import limits
from remit.core.calls import freeze
from remit.core.effects import Kind
from remit.effects.programs.catalogue import catalogue
from remit.effects.programs.dispatch import HANDLERS
from remit.effects.scene import Scene
from remit.effects.tools import Contract, survey_call

SCENE = Scene("/home/user/project", "/home/user", "/home/user/project")
SYNTAX = [*" \n;&|<>(){}[]$`'\"\\#=*?~!-,:%/@0a", "<<", "$(", "${", "((", "if ", "then ", "fi", "for ", " in ", "do ", "done", "case ", "esac", "[[ ", " ]]", "cd ", "eval ", "read ", "set ", "local ", "printf ", "\ud800"]  # fmt: skip
ARGUMENTS = ["''", "-", "--", "a", "/", "~", "$A", "*", "a=b", "a:b", "@a", "-c", "-e", "-i", "-o", "-f", "-x", "--a=", "{}", "\\;", "run", "push", "config", "cp", "'('", "'\"'", "$(cat a)"]  # fmt: skip


def effects(command, scene=SCENE):
    return survey_call(freeze("Bash", {"command": command}), {"Bash": Contract({"command": "shell"})}, scene).effects


def is_unknown(command, scene=SCENE):
    return any(effect.kind is Kind.UNKNOWN for effect in effects(command, scene))


@given(st.lists(st.sampled_from(SYNTAX), max_size=24))
def test_any_text_has_effects(pieces):
    assert effects("".join(pieces))


@given(st.lists(st.sampled_from(SYNTAX), max_size=24))
def test_a_first_line_is_judged_whatever_follows(pieces):
    assert any(effect.kind is Kind.DELETE for effect in effects("rm ../a\n" + "".join(pieces)))


@given(st.text(st.characters(exclude_characters="'\0", max_codepoint=0xFDCF), max_size=40))
def test_quoted_text_is_data(text):
    assert [effect.target for effect in effects(f"echo '{text}'")] == ["Bash", "echo"]


@given(
    st.sampled_from(sorted(name for name, entry in catalogue().items() if entry.handler or entry.cases)),
    st.lists(st.sampled_from(ARGUMENTS), max_size=5),
)
def test_any_arguments_to_any_known_program(name, arguments):
    assert len(effects(" ".join([name.replace("git-", "git "), *arguments]))) > 1


@given(
    st.sampled_from(["python -c", "node -e", "perl -e", "ruby -e", "php -r", "awk", "sed"]),
    st.lists(
        st.sampled_from([*'()[]{},.+=" \n`$/a', "open", "system", "fetch", "exec", "Path", "os.remove", "eval"]),
        max_size=12,
    ),
)
def test_any_script(program, pieces):
    assert len(effects(f"{program} '{''.join(pieces)}'")) > 1


@pytest.mark.parametrize(
    "command",
    [
        "a|" * 200_000 + "a",
        "a=(" * 20_000,
        "$(" * 5000 + ")" * 5000,
        "$((" * 30 + "a" + ") )" * 30,
        "echo " + "{a,b}" * 30,
        "a=aaaaaaaa;" + "a=$a$a;" * 60,
        "f() { f; f; }; f",
        ":(){ :|:& };:",
        "for a in {1..30}; do " * 6 + "b $a;" + " done;" * 6,
        "env " * 5000 + "a",
        "echo " + "a" * 1_100_000,
        "python -c '" + "(" * 1000 + "'",
        "echo \ufdd7",
        "python -c 'import os; os.system(\"echo {a,b}\\ufdef\")'",
        "echo " + "a" * 200_000 + " | xargs -I{} echo '" + "{}" * 200_000 + "'",
        "find " + "a" * 200_000 + " -exec echo '" + "{}" * 200_000 + "' ';'",
        "parallel echo '" + "{}" * 200_000 + "' ::: " + "a" * 200_000,
        "find " + "a " * 5000 + "-name b " * 5000,
        "cat " + "- " * 5000 + "<<E\n" + "a" * 500_000 + "\nE",
        "cat >f <<E\n" + "a" * 500_000 + "\nE\n" + "cat f;" * 1000,
        "cat <<E\n" + "\n" * 1_000_000 + "E",
        "v=" + "a" * 512 + ";" + (": ${v#*" + "a" * 200 + "b*};") * 100,
        "a=(" + "a " * 10_000 + ");" + ": ${a[1]};" * 1000,
        "((" + "".join(f"v{n}=1," for n in range(20_000)) + "))",
        "".join(f"mkdir d{n};" for n in range(1500)) + "cd z;" * 2000,
        (": " + "{a,b}" * 10 + ";") * 1000,
    ],
    ids=lambda command: ascii(command[:14]),
)
def test_past_a_limit_is_unknown(command, monkeypatch):
    # The work must be charged, and not merely run out of time.
    monkeypatch.setattr(limits, "SHELL_CPU_SECONDS", 600)
    assert is_unknown(command)


@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("git push a\ud800", "a\ufffd"),
        ("git fetch a\ud800", "a\ufffd"),
        ("curl a\ud800.localhost", "a\ufffd.localhost"),
        ("git remote add a https://b/\ud800", "git remote add a https://b/\ufffd"),
    ],
    ids=ascii,
)
def test_half_a_character_can_be_recorded(command, target):
    found = survey_call(freeze("Bash", {"command": command}), {"Bash": Contract({"command": "shell"})}, SCENE)
    assert target in [effect["target"] for effect in msgspec.json.decode(msgspec.json.encode(found))["effects"]]


def test_running_out_of_time_is_unknown(monkeypatch):
    monkeypatch.setattr(limits, "SHELL_CPU_SECONDS", -1)
    assert is_unknown("ls")


@pytest.mark.parametrize(
    "command",
    ["awk '\"" + '\\"' * 200_000 + "'", "sed '/" + "\\/" * 200_000 + "'", 'psql -c ".remove(' + " " * 400_000 + 'a"'],
    ids=["awk", "sed", "psql"],
)
def test_what_is_never_closed_is_scanned_once(command):
    assert not is_unknown(command)


def test_looking_at_the_disk_is_charged_once_for_each_look(tmp_path):
    for number in range(1000):
        (tmp_path / f"{number}.py").touch()
    scene = Scene(str(tmp_path), "/home/user", str(tmp_path))
    assert not is_unknown("cat *.py; grep -r a .;" * 200, scene)
    assert is_unknown("".join(f"cat *.{number};" for number in range(400)), scene)


def test_a_large_ordinary_command_is_within_the_limits():
    command = (
        "cat > a.txt <<'E'\n" + "a line of $(text)\n" * 40_000 + "E\n" + "".join(f"touch f{n}\n" for n in range(500))
    )
    assert not is_unknown(command)


def test_a_path_that_is_just_short_enough_is_still_judged():
    assert any(effect.risk == "credential" for effect in effects("cat " + "./" * 2045 + ".env"))


def test_the_catalogue_names_only_handlers_and_roles_that_exist():
    for entry in catalogue().values():
        for each in (entry, *entry.cases):
            assert each.handler in ("", *HANDLERS)
            assert list(each.assign_roles([])) or not each.operands
