"""What is read from a repository's own files."""

from remit.effects.repository import has_branch


def test_a_branch_is_found_loose_or_packed(tmp_path):
    (tmp_path / ".git/refs/heads").mkdir(parents=True)
    (tmp_path / ".git/refs/heads/docs").touch()
    (tmp_path / ".git/packed-refs").write_text("0123 refs/heads/next.js\n")
    names = ["docs", "next.js", "next", "a/../docs"]
    assert [has_branch(str(tmp_path), name) for name in names] == [True, True, False, False]
