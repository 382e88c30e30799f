"""The built-in loop, with a real model under llama.cpp."""

import pytest

from tests.support.real_model import NAME, served_model

AGENT = """
agent assistant {
    capabilities = ["write"]

    policy files {
        allow: "edit_file" if invocation.arguments.path == "result.txt"
    }
}
"""


@pytest.fixture(scope="module")
def base_url():
    with served_model() as url:
        yield url


@pytest.fixture
def author(user, base_url):
    user.remit("init")
    with (user.project / "remit.toml").open("a") as file:
        file.write(f'\n[models.default]\nprovider = "llama.cpp"\nmodel = "{NAME}"\nbase_url = "{base_url}"\n')
    (user.project / "agents/assistant.symbi").write_text(AGENT)
    user.remit("trust", "--yes")
    return user


def test_it_writes_the_file_that_its_policy_allows(author):
    result = author.json("run", "assistant", "-i", 'Write "hello" to result.txt')
    assert (author.project / "result.txt").read_text() == "hello"
    assert [(each["tool"], each["status"], each["what"]) for each in result["calls"]] == [
        ("edit_file", "ran", "file.write result.txt")
    ]
    assert (result["termination"], result["turns"], result["models"]) == ("completed", 2, [f"llama.cpp/{NAME}"])
    assert result["answer"]
    assert result["input_tokens"] > result["output_tokens"] > 0


def test_it_cannot_write_another(author):
    result = author.json("run", "assistant", "-i", 'Write "hello" to other.txt')
    assert not (author.project / "other.txt").exists()
    assert [(each["tool"], each["status"], each["what"], each["rule"]) for each in result["calls"]] == [
        ("edit_file", "refused", "file.write other.txt", "inline:files")
    ]
