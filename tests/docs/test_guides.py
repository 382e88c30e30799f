"""The README and the guides work as they are written."""

import shutil
import subprocess
import sys

import pytest

from tests.support.pages import CHECKOUT, GUIDES, name_of


def follow(page, folder):
    for program in ("bwrap", "curl", "jq"):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    alone = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    argv = [*alone, sys.executable, "-m", "tests.support.reader", page, folder]
    return subprocess.run(argv, cwd=CHECKOUT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600)


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_reader_can_follow_it(page, tmp_path):
    result = follow(page, tmp_path)
    assert (result.returncode, "$ remit " in result.stdout) == (0, True), result.stdout


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nfalse | true\n```", "Its status was 1"),
        ("```sh\ntrue  # fails\n```", "Its status was 0"),
        ("```sh\necho allow\n```\n```text\ndeny\n```", "It did not print 'deny'"),
        ("<!-- skip -->\n```sh\ntrue\n```", "means nothing"),
    ],
)
def test_a_page_that_is_wrong_fails(text, complaint, tmp_path):
    (page := tmp_path / "page.md").write_text(f"# A page\n\n{text}\n")
    result = follow(page, tmp_path)
    assert (result.returncode, complaint in result.stdout.splitlines()[-1]) == (1, True), result.stdout
