"""Whatever bash runs, the analyser must have seen, or called unknown.

Commands are generated from the shell's grammar and then damaged at random. The only programs on their PATH are
probes that log their name, so all of them are harmless.
"""

import contextlib
import os
import random
import shlex
import shutil
import signal
import subprocess

import pytest

from remit.core.calls import freeze
from remit.core.effects import Kind
from remit.effects.scene import Scene
from remit.effects.tools import Contract, survey_call

BASH = shutil.which("bash")
COUNT = 4 * int(os.environ.get("REMIT_TEST_EXAMPLES", "200"))
PROBES = [f"p{number}" for number in range(10)]

# C is a command, W a word, P a probe's name, and Q a command in quotes.
COMMANDS = [
    "C; C", "C && C", "C || C", "C | C", "C\nC", "C & wait", "( C )", "{ C; }", "! P", "time P", "P |& P",
    "if C; then C; else C; fi", "if ! P; then C; elif P; then C; fi", "while P; do C; break; done",
    "until ! P; do C; break; done", "for i in W W; do C; done", "for i in P P; do $i; done",
    "for ((i=0; i<1; i++)); do C; done", "case W in a) C;; *) C;; esac", "case a in (a|W) P;& b) P;; esac",
    "f() { C; }; f", "function g { \"$@\"; }; g P", "h() { local v=P; }; v=P; h; $v",
    "h() { declare v; v=P; }; v=P; h; $v", "v=P; $v W", "v=W; P",
    "v=W P", "v=(P P); ${v[1]}", "v=(P W); \"${v[@]}\"", "v=xP; ${v#x}", "v=P.sh; ${v%.*}", "v=zz; ${v/zz/P}",
    "${u:-P}", "v=P; w=v; ${!w}", "v=P; P || v=P; $v", "v=p; v+=3; $v", "set -- P P; shift; $1", "export v=W",
    "read v <<< P; $v", "printf -v v %s P; $v", "IFS=,; v=P,a; $v", "eval Q", "bash -c Q", "echo Q | bash",
    "bash <<< Q", "trap Q EXIT", "command P", "source <(echo Q)", "$(echo P)", "`echo P`", "{P,a}", "p{1,2}",
    "P <<E\n$(C)\nE\nP", "P <<E\n  `P`\nE\nP", "P <<'E'\n$(P)\nE\nP", "P <<-E\n\t$(P)\n\tE\nP", "bash <<E\nP\nE\nP",
    "P <<A <<B\n$(P)\nA\n$(P)\nB\nP", "P <<E 2>&1 | P\na\nE\nP", "P <<E\na\\\nE\nE\nP", "[[ W == W ]]",
    "[[ a =~ ^(a|W)$ ]] && P", "(( $(P) + 1 ))", "P \\ #; P", "P # P\nP", "P a#b; P", "P >/dev/null W", "P \\\n W",
    "v='a[$(P)]'; ((v))", "v='$(P)'; : ${v@P}", "echo Q > s; . ./s", "shopt -s expand_aliases; alias a=P\na",
]  # fmt: skip
WORDS = [
    "a", "'$(P)'", "\"$(C)\"", "$( C )", "`P`", "\"`P`\"", "<(C)", "${u:-$(P)}", "\"${u:-'$(P)'}\"", "$((1+$(P)+0))",
    "a\\ b", "$'a\\'b'", "\"a\\\"b\"", "\\$(P)", "\"\\\\$(P)\"", "{a,$(P)}", "${v[$(P)0]}", "`: \\`P\\``", "$\"$(P)\"",
    "${u#$(P)}", "$[1+$(P)0]", "a#",
]  # fmt: skip
SPELLINGS = ["{}", "{}", "{}", "'{}'", '"{}"', "\\{}", "{}''", "$'{}'"]
NOISE = [*"\\'\"`$(){}[]#;|<! \n\t=*", "\\\n", "$(", "${", "<<", "((", "))"]


def generate(rng, template, depth):
    def fill(letter):
        if letter == "P":
            return rng.choice(PROBES)
        if letter == "W":
            return generate(rng, rng.choice(WORDS), depth - 1) if depth > 0 else "a"
        if depth > 0 and rng.random() < 0.6:
            command = generate(rng, rng.choice(COMMANDS), depth - 1)
        else:
            command = f"{rng.choice(SPELLINGS).format(rng.choice(PROBES))} {fill('W')}"
        return shlex.quote(command) if letter == "Q" else command

    template = template.replace("@P}", "@\0}")
    return "".join(fill(char) if char in "CWPQ" else char for char in template).replace("\0", "P")


def damage(rng, command):
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(command))
        command = command[:at] + rng.choice(["", rng.choice(NOISE)]) + command[at + rng.randint(0, 1) :]
    return command


def run_bash(command, folder, environment):
    """Damage can make a loop endless, so the whole process group is ended afterwards."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([BASH, "-c", command], cwd=folder, env=environment, start_new_session=True, **pipes) as bash:
        with contextlib.suppress(subprocess.TimeoutExpired):
            bash.communicate(timeout=0.5)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(bash.pid, signal.SIGKILL)


@pytest.mark.skipif(not BASH, reason="needs bash")
@pytest.mark.parametrize("is_damaged", [False, True], ids=["grammatical", "damaged"])
def test_every_program_that_bash_runs_was_seen(tmp_path, is_damaged):
    programs, work, log = tmp_path / "bin", tmp_path / "work", tmp_path / "log"
    programs.mkdir()
    work.mkdir()
    (programs / "bash").symlink_to(BASH)
    for name in PROBES:
        (programs / name).write_text(f"#!/bin/sh\necho {name} >> {log}\n")
        (programs / name).chmod(0o755)
    rng, scene = random.Random(2026), Scene(str(work), str(work), str(work))
    missed, compared = [], 0
    for _ in range(COUNT):
        command = generate(rng, rng.choice(COMMANDS), 2)
        command = damage(rng, command) if is_damaged else command
        effects = survey_call(
            freeze("Bash", {"command": command}), {"Bash": Contract({"command": "shell"})}, scene
        ).effects
        # A damaged `>/dev/null` could name another file, and only what stays in the scratch folder is run.
        if any(effect.kind is Kind.UNKNOWN or effect.place == "outside" for effect in effects):
            continue
        log.write_text("")
        run_bash(command, work, {"PATH": str(programs), "HOME": str(work)})
        for leftover in work.iterdir():
            leftover.unlink()
        compared += 1
        if unseen := set(log.read_text().split()) - {effect.target for effect in effects}:
            missed.append((command, unseen))
    assert not missed, "\n".join(sorted(map(repr, missed), key=len)[:12])
    # Calling everything unknown would pass the above.
    assert compared > COUNT * (0.35 if is_damaged else 0.65)
