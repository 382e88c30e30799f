from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core.globs import match_name, match_path


@given(st.text("ab*?.", max_size=8), st.text("ab.", max_size=8))
def test_names_match_as_with_fnmatch(pattern, name):
    assert match_name(pattern, name) == fnmatchcase(name, pattern)


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("/a/*", "/a/b", True),
        ("/a/*", "/a/b/c", False),
        ("/a/**", "/a", True),
        ("/a/**/c", "/a/b/b/c", True),
        ("/a/**", "/ab", False),
    ],
)
def test_paths(pattern, path, expected):
    assert match_path(pattern, path) == expected
