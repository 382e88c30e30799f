import json
import sys

import pytest

from remit.core import extras
from remit.core.errors import RemitError

METADATA = """Name: remit
Version: 1
Requires-Dist: msgspec
Requires-Dist: Textual>=8; extra == 'shell'
Requires-Dist: textual>=8; extra == 'up'
Requires-Dist: not-installed; extra == 'up'
"""
GIT = {"url": "file:///code/remit", "vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("marker", "origin", "remedy"),
    [
        (
            "uv-receipt.toml",
            GIT,
            "Run: uv tool install --reinstall 'remit[fleet,shell] @ git+file://localhost/code/remit@abc'",
        ),
        (
            "pipx_metadata.json",
            {"url": "file://HERE/my%20clone"},
            "Run: pipx install --force 'HERE/my clone[fleet,shell]'",
        ),
        (
            "other",
            {"url": "file://HERE", "dir_info": {"editable": True}},
            "Run: PYTHON -m pip install --editable 'HERE[fleet,shell]'",
        ),
        (
            "other",
            {"url": "https://example.com/r.whl"},
            "Run: PYTHON -m pip install 'remit[fleet,shell] @ https://example.com/r.whl'",
        ),
        (
            "uv-receipt.toml",
            {"url": "file:///gone/r.whl"},
            "In remit's source folder, run: uv tool install --reinstall '.[fleet,shell]'",
        ),
        ("other", {}, "In remit's source folder, run: PYTHON -m pip install '.[fleet,shell]'"),
    ],
)
def test_the_install_line_fits_the_installer_and_keeps_the_other_extras(tmp_path, monkeypatch, marker, origin, remedy):
    for name in ("remit-1.dist-info", "my clone", marker):
        (tmp_path / name).mkdir()
    (tmp_path / "remit-1.dist-info/METADATA").write_text(METADATA)
    (tmp_path / "remit-1.dist-info/direct_url.json").write_text(json.dumps(origin).replace("HERE", str(tmp_path)))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(RemitError, match="needs the extra `fleet`") as raised:
        extras.require("fleet", "not_installed")
    assert raised.value.remedy == remedy.replace("HERE", str(tmp_path)).replace("PYTHON", sys.executable)
