"""Inline scripts: their limits, and what the verdicts in cases/scripts.jsonl cannot show."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core.calls import freeze
from remit.core.data import shipped
from remit.core.effects import Kind, Risk
from remit.effects.scene import Scene
from remit.effects.tools import Contract, survey_call

SCENE = Scene("/home/user/project", "/home/user", "/home/user/project")
CALLS = shipped("remit.effects", "scripts.toml", dict[str, dict[str, str]])
VALUES = ["''", "'a'", "'/'", "[]", "['a', 1]", "[[]]", "{}", "{'a': []}", "x", "x.y", "0", "-1", "'{9}%s'", "open('a')"]  # fmt: skip
NAMES = "names = [" + ",".join(f"'f{n}'" for n in range(1000)) + "]\n"


def effects(program, code, scene=SCENE):
    call = freeze("Bash", {"command": f"{program} - <<'END'\n{code}\nEND"})
    return survey_call(call, {"Bash": Contract({"command": "shell"})}, scene).effects


def targets(kind, program, code, scene=SCENE):
    return {effect.target for effect in effects(program, code, scene) if effect.kind is kind}


@pytest.mark.parametrize(
    ("program", "code"),
    [
        ("python", "a = ['x']\n" + "a = a + a\n" * 60),
        ("python", "a = ['x']\n" + "a = [*a, *a]\n" * 60),
        ("python", "a = ['x']\n" + "a.extend(a)\n" * 60),
        ("python", "a = 'x'\n" + "a = a.join([a, a, a])\n" * 60),
        ("python", "a = 'xx'\n" + "a = a.replace('x', a)\n" * 30),
        ("python", "a = '{0}{0}'\n" + "a = a.format(a)\n" * 30),
        ("python", "a = 'b;'\n" + "a += a\n" * 14 + "exec(a)\n" * 50),
        ("python", "import glob\na = '['\n" + "a += a\n" * 20 + "glob.glob(a)\n" * 50),
        ("python", "a;" * 120_000),
        ("python", "f'" + "{a}" * 80_000 + "'"),
        ("python", NAMES + "[a + b + c for a in names for b in names for c in names]"),
        ("python", NAMES + "[lambda " + ",".join(f"p{n}" for n in range(5000)) + ": 0 for a in names for b in names]"),
        ("python", "def f0(): pass\n" + "".join(f"def f{n + 1}(): f{n}(); f{n}()\n" for n in range(25)) + "f25()"),
        ("node", "a = [1];" + "a = [a, a].flat();" * 60),
        ("node", "a = [1];" + "a.push(...a);" * 60),
        ("node", "a = 'x';" + "a = `${a}${a}`;" * 60),
        ("node", '"' + '\\"' * 120_000),
        ("node", "(" * 100_000),
        ("ruby", "a = 'x';" + "a = a + a;" * 60),
        ("perl", "s{" * 100_000),
        ("php", '"\\' * 120_000),
    ],
    ids=lambda value: ascii(value[-16:]),
)
def test_too_much_work_is_unknown(program, code):
    assert targets(Kind.UNKNOWN, program, code)


@pytest.mark.parametrize(
    ("program", "code"),
    [
        ("python", "a = 0x" + "f" * 100_000),
        ("python", "a = []\na.append(a)\nprint(a)"),
        ("python", "a = [1]\n" + "a = [a, a]\n" * 100 + "print(a)"),
        ("python", "a = ''\n" + "if b: a += 'c'\n" * 100 + "print(a)"),
        ("python", "def edit(f, a, b): open(f, 'w').write(open(f).read().replace(a, b))\n" + "".join(f"edit('m{n}.py', '{'a ' * 99}', '')\n" for n in range(400))),
        ("node", "a = [1];" + "a = [a, a];" * 100 + "console.log(a)"),
    ],
    ids=lambda value: ascii(value[-16:]),
)  # fmt: skip
def test_large_but_cheap_is_followed(program, code):
    assert not targets(Kind.UNKNOWN, program, code)


@given(st.data(), st.sampled_from(sorted(CALLS)), st.lists(st.sampled_from(VALUES), max_size=3))
def test_any_arguments_to_any_known_call(data, language, arguments):
    name = data.draw(st.sampled_from(" ".join(CALLS[language].values()).split()))
    name = f"'a'{name}" if name.startswith(".") else name.replace("*", "a")
    imports = f"import {name.partition('.')[0]}\n" if language == "python" and name[0] != "'" else ""
    assert effects("node" if language == "javascript" else language, f"{imports}{name}({', '.join(arguments)})")


@pytest.mark.parametrize(
    ("program", "code"),
    [
        ("python", "import os\np = '/a'\nif x: p = '/b'\nos.remove(p)"),
        ("python", "import os\np = '/c'\nif x: p = '/a'\nelse: p = '/b'\nos.remove(p)"),
        ("python", "import os\nfor p, _ in {'/a': '/c', '/b': '/d'}.items(): os.remove(p)"),
        ("python", "import os\ndef f(p, q='/b'): os.remove(p); os.remove(q)\ndef g(): f('/c')\nf('/a')"),
        ("node", "for (const { p } of [{ p: '/a', q: '/c' }, { p: '/b' }]) fs.rmSync(p)"),
        ("node", "['a', 'b'].map(n => `/${n}`).forEach(p => fs.rmSync(p))"),
        ("perl", "for my $p (qw(/a /b)) { unlink $p }"),
    ],
)
def test_only_the_paths_that_can_be_reached_are_noted(program, code):
    assert targets(Kind.DELETE, program, code) == {"/a", "/b"}


def test_every_item_of_a_long_list_is_judged():
    assert "/a" in targets(Kind.DELETE, "python", f"import os\n{NAMES}for p in names + ['/a']: os.remove(p)")


def test_a_default_stands_only_for_a_variable_that_the_agent_lacks():
    code = "import os; open(os.environ.get('OUT', '/a'), 'w')"
    assert targets(Kind.WRITE, "python", code) == {"/a"}
    assert targets(Kind.WRITE, "python", code, replace(SCENE, environment={"OUT": "/b"})) == {"/b"}
    assert targets(Kind.UNKNOWN, "python", code, replace(SCENE, environment={"OUT": None}))


@pytest.mark.parametrize(
    ("program", "code"),
    [
        ("python", "import socket; socket.socket().connect(('127.0.0.1', 7777))"),
        ("python", "import httpx; httpx.Client(base_url='http://localhost:7777').post('/a')"),
        ("node", "http.request({ port: 7777, path: '/a' })"),
        ("node", "net.connect(7777)"),
    ],
)
def test_remits_own_port_is_seen_however_it_is_given(program, code):
    found = effects(program, code, replace(SCENE, is_remits_port=lambda port: port == 7777))
    assert any(effect.risk is Risk.TAMPER for effect in found)


@pytest.mark.parametrize(
    "code",
    [
        "def f(a=CALL): pass",
        "def f(*, a=CALL): pass\nf(a=1)",
        "(lambda a=CALL: 0)(1)",
        "def f(a: CALL): pass",
        "def f(*a: CALL): pass",
        "def f() -> CALL: pass",
        "a: CALL = 1",
        "@CALL\nclass A: pass",
        "class A(b=CALL): pass",
        "f'{1:{CALL}}'",
        "try: a()\nexcept CALL: pass",
        "match 1:\n case _ if CALL: pass",
    ],
)
def test_a_call_is_judged_wherever_python_would_make_it(code):
    assert targets(Kind.DELETE, "python", "import os\n" + code.replace("CALL", 'os.remove("/a")')) == {"/a"}
