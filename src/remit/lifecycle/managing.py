"""Puts remit's hooks into hosts' managed settings, for every user of a machine, and takes them out."""

import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

import remit
from remit.core.errors import RemitError
from remit.hosts import launcher, managed
from remit.hosts.command_host import CommandHost
from remit.hosts.files import UNTOUCHED, ConfigFile, OwnFile
from remit.hosts.hook_client import DEADLINE_SECONDS
from remit.hosts.host import Hook
from remit.hosts.launcher import Answering
from remit.hosts.registry import HOSTS
from remit.hosts.settings import SettingsFile, is_remits_hook

# It finds the state folder as `Home.locate` does, and so works for whoever runs it.
_SCRIPT = f"""\
import os
import sys

usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
root = os.environ.get("REMIT_HOME") or (os.environ.get("XDG_STATE_HOME", "").strip() or usual) + "/remit"
root = os.path.abspath(os.path.expanduser(root))
if not os.path.exists(root + "/hook/remit_client.py"):
    import subprocess

    argv = [sys.executable, "-E", "-P", "-m", "remit.lifecycle.first_use"]
    variables = dict(os.environ, REMIT_HOME=root)
    subprocess.run(argv, env=variables, stdin=subprocess.DEVNULL, stdout=2, check=True, timeout=15)
os.environ["{managed.VARIABLE}"] = "1"
sys.path.insert(0, root + "/hook")
__import__("remit_client").main(root + "/hook")
sys.exit(1)
"""
_SWITCHES = {"claude-code": (["disableAllHooks"], False), "gemini-cli": (["hooksConfig", "enabled"], True)}


def files_under(root: Path, answering: Answering | None) -> list[ConfigFile]:
    """Return each file as it should be, with whatever else it holds. With no `answering`, remit's part is taken out."""
    files: list[ConfigFile] = []
    for name, path in managed.SETTINGS.items():
        entries = _entries(name, answering) if answering else {}
        files.append((_requirements if path.suffix == ".toml" else _settings)(name, _under(root, path), entries))
    # The script is there for as long as any setting names it.
    script = OwnFile(_under(root, managed.SCRIPT), _SCRIPT if answering else "")
    return [script, *files] if answering else [*files, script]


def save(files: Iterable[ConfigFile]) -> None:
    earlier = os.umask(0o022)
    try:
        for file in (file for file in files if file.differs):
            file.save()
            if file.path.exists():
                file.path.chmod(stat.S_IMODE(file.path.stat().st_mode) | 0o044)
    except PermissionError as error:
        raise RemitError(f"{error.filename} cannot be written", "Run this with sudo.") from None
    finally:
        os.umask(earlier)


def require_shared_install() -> None:
    """A hook that another user cannot start would deny all of their calls."""
    launcher.refuse_throwaway_environment()
    for path in (Path(sys.executable), Path(sys.executable).resolve(), Path(remit.__file__).parent):
        if closed := next((each for each in (path, *path.parents) if not each.stat().st_mode & stat.S_IXOTH), None):
            remedy = "Install remit where everyone can read it and only root can change it, such as /opt/remit."
            raise RemitError(f"Other users cannot enter {closed}, so they could not run this remit", remedy)


def _under(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def _entries(name: str, answering: Answering) -> dict[str, dict[str, Any]]:
    host, entries = HOSTS[name], {}
    if isinstance(host, CommandHost):
        for event in host.events:
            seconds = 2 * DEADLINE_SECONDS + answering.wait * (event == host.gating_event)
            command = launcher.command_of(managed.SCRIPT, host, event, answering)
            entries[event] = host.hook_entry(event, Hook(command, seconds))
    return entries


def _settings(name: str, path: Path, entries: dict[str, dict[str, Any]]) -> ConfigFile:
    file, (keys, value) = SettingsFile(path), _SWITCHES[name]
    file.may_delete = True
    if entries:
        file.set_hooks(entries)
        file.put(keys, value)
    elif file.hooks():
        file.drop(keys, keep=())
        file.remove_hooks(keep=())
    return file


def _requirements(_name: str, path: Path, entries: dict[str, dict[str, Any]]) -> ConfigFile:
    file = ConfigFile(path)
    file.may_delete = True
    try:
        document: Any = tomlkit.parse(file.text)
        ours = {
            event: [group for group in groups if any(map(is_remits_hook, group.get("hooks", ())))]
            for event, groups in document.unwrap().get("hooks", {}).items()
            if isinstance(groups, list)
        }
        if not (entries or any(ours.values())):
            return file
        wanted = {event: [{"hooks": [entry]}] for event, entry in entries.items()}
        table = document.unwrap()
        hooks, features = table.setdefault("hooks", {}), table.setdefault("features", {})
        for event in {**ours, **wanted}:
            others = [each for each in hooks.get(event, ()) if each not in ours.get(event, ())]
            hooks[event] = others + wanted.get(event, [])
        features["hooks"] = True
        hooks.setdefault("managed_dir", str(managed.SCRIPT.parent))
        if not entries and not any(isinstance(each, list) and each for each in hooks.values()):
            del features["hooks"], hooks["managed_dir"]
        # Only these two tables are written anew, so the rest keeps its comments.
        for key in ("features", "hooks"):
            kept = {name: each for name, each in table[key].items() if each != []}
            if kept != document.unwrap().get(key, {}):
                document.pop(key, None)
                document.update({key: kept} if kept else {})
    except (TOMLKitError, AttributeError, TypeError) as error:
        raise RemitError(f"{path} is not as Codex reads it: {error}", UNTOUCHED) from None
    file.text = text if (text := tomlkit.dumps(document)).strip() else ""
    return file
