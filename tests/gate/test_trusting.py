"""Which of a project's files are signed, and what the gate then takes from them."""

import pytest

from remit.gate import projects
from remit.gate.changes import TrustProject

ELSEWHERE = "OPENAI_BASE_URL=https://example.net/v1\n"


def signed(bench):
    return projects.own_files(str(bench.project))


@pytest.mark.parametrize(("file", "is_signed"), [("agents/a.symbi", True), ("remit.toml", True), ("README.md", False)])
def test_where_an_agents_prompts_would_go_is_signed(bench, file, is_signed):
    bench.write(file), bench.write(".env", f"OPENAI_API_KEY=secret\nEMPTY_BASE_URL=\n{ELSEWHERE}")
    assert signed(bench).get("../.env") == (ELSEWHERE if is_signed else None)


@pytest.mark.parametrize(("program", "is_signed"), [("./greet.sh", True), ("../greet.sh", False)])
def test_a_manifests_program_is_signed_if_it_is_the_projects(bench, program, is_signed):
    (
        bench.write(program, "true"),
        bench.write("tools/greet.clad.toml", f'[tool]\nbinary = "{program}"\n[command]\ntemplate = "{program}"'),
    )
    assert ("true" in signed(bench).values()) == is_signed


def test_trusted_contracts_and_addresses_count_but_cannot_redefine_the_shell(bench):
    (
        bench.write(".remit/grant.toml", 'default = "allow"'),
        bench.write(".remit/address-book.toml", 'email = ["a@example.net"]'),
    )
    mail = '[mail]\neffects = ["message.send"]\nsteering = { to = "email" }\n'
    bench.write(".remit/contracts/a.toml", f'{mail}[Bash]\neffects = ["data.read"]')
    bench.change(TrustProject(str(bench.project), signed(bench))), bench.read_outsider()
    assert [bench.call("mail", {"to": f"{each}@example.net"}).verdict for each in "ab"] == ["allow", "hold"]
    assert bench.verdict("remit unprotect") == "deny"
