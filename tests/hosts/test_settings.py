import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core.errors import FormatError, RemitError
from remit.hosts import jsonc
from remit.hosts.launcher import refuse_throwaway_environment
from remit.hosts.settings import SettingsFile

ENTRIES = {
    event: {"type": "command", "command": f"python /a/remit_hook.py {event}"} for event in ("PreToolUse", "Stop")
}
THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "theirs"}]}
FILLER = st.sampled_from(["", " ", "\n  ", "\r\n\t", " // a, [b\n", ' /* "c" } */ '])

documents = st.fixed_dictionaries(
    {},
    optional={
        "env": st.dictionaries(st.sampled_from(["a", "//", "}"]), st.text('"\\/*é', max_size=3) | st.integers()),
        "hooks": st.dictionaries(st.sampled_from(["PreToolUse", "Other"]), st.lists(st.just(THEIRS), max_size=2)),
        "z": st.none(),
    },
)


def scribble(draw, value):
    """Write a value as a person might: any spacing, comments and trailing commas."""
    if not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    pairs = (
        [(f"{json.dumps(key)}:", item) for key, item in value.items()]
        if isinstance(value, dict)
        else [("", item) for item in value]
    )
    members = [draw(FILLER) + label + scribble(draw, item) + draw(FILLER) for label, item in pairs]
    inside = ",".join(members) + (
        draw(st.sampled_from(["", ","])) + draw(FILLER) if members else draw(st.sampled_from(["", " // a\n"]))
    )
    return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"


@given(document=documents, data=st.data())
def test_adding_and_removing_hooks_gives_back_every_byte(tmp_path, document, data):
    text = (
        data.draw(st.sampled_from(["", "\ufeff"]))
        + data.draw(FILLER)
        + scribble(data.draw, document)
        + data.draw(FILLER)
    )
    (tmp_path / "s.json").write_bytes(text.encode())
    settings = SettingsFile(tmp_path / "s.json")
    assert settings.value == document
    before = settings.containers()

    settings.set_hooks(ENTRIES)
    hooks = document.get("hooks", {})
    added = {event: [*hooks.get(event, []), {"hooks": [entry]}] for event, entry in ENTRIES.items()}
    assert settings.value == document | {"hooks": hooks | added}

    settings.remove_hooks(keep=before)
    assert settings.text == text


@given(st.text('{}[],:"\\/* \na1', max_size=20))
def test_the_parser_agrees_with_json_and_raises_only_its_own_error(text):
    try:
        expected = json.loads(text)
    except ValueError:
        with contextlib.suppress(FormatError):
            jsonc.parse(text)
    else:
        assert jsonc.parse(text).value == expected


def test_an_entry_that_the_user_moved_beside_their_own_is_removed_alone(tmp_path):
    group = {"hooks": [ENTRIES["Stop"], *THEIRS["hooks"]]}
    (tmp_path / "s.json").write_text(json.dumps({"hooks": {"Stop": [group]}}))
    settings = SettingsFile(tmp_path / "s.json")
    settings.remove_hooks(keep=[])
    assert settings.value == {"hooks": {"Stop": [{"hooks": THEIRS["hooks"]}]}}


def test_a_file_that_changed_meanwhile_is_not_written_over(tmp_path):
    settings = SettingsFile(tmp_path / "s.json")
    settings.set_hooks(ENTRIES)
    (tmp_path / "s.json").write_text("{}")
    with pytest.raises(RemitError, match="changed while"):
        settings.save()


@pytest.mark.parametrize(
    "prefix",
    ["/h/.cache/uv/archive-v0/abc", "/x/environments-v2/a/b", "/h/.cache/pipx/1a2b", "/h/.local/pipx/.cache/1"],
)
def test_a_throwaway_environment_is_refused(prefix):
    with pytest.raises(RemitError, match="uv tool install"):
        refuse_throwaway_environment(prefix)
    refuse_throwaway_environment("/h/.local/share/uv/tools/remit")
