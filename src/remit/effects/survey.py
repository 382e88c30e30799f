"""Collects the effects of one call, and remembers what its earlier steps did for the sake of later ones."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from msgspec.structs import replace

from remit.core import limits
from remit.core.effects import Effect, Kind, Place, Risk
from remit.core.text import shorten
from remit.effects import marks, wildcards
from remit.effects.network import endpoint
from remit.effects.paths import Paths
from remit.effects.scene import Scene, is_within, normalise

_DEVICE = re.compile(r"/dev/(?:null|zero|full|u?random|tty|std(?:in|out|err)|fd/\d+)|/proc/self/fd/\d+")
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]+)/(.+)")
_SURROGATE = re.compile("[\ud800-\udfff]")


class TooComplexError(Exception):
    """The call takes more work to judge than the limits allow."""


class Survey:
    def __init__(self, scene: Scene, steps: int = limits.SHELL_STEPS) -> None:
        self.scene = scene
        self.paths = Paths(scene)
        # The pipeline being judged, as it was written.
        self.source = ""
        self.secret_variables: set[str] = set()
        self.downloads: list[str] = []
        self.new_remotes: list[str] = []
        # Each whole address on the internet, since an effect keeps only its host.
        self.addresses: dict[str, Effect] = {}
        # The marks of what goes to each host on the internet.
        self.carried: dict[Effect, str] = {}
        # Each text that a path was given. All are kept, since it is not known which branches ran.
        self.contents: dict[str, list[str]] = {}
        self.links: dict[str, str] = {}
        self.copies: dict[str, str] = {}
        # The name by which each text in `contents` is about to be run, which is its `$0`.
        self.script_names: dict[str, str] = {}
        # The credential files near the top of each folder that was searched.
        self.searched: dict[str, list[str]] = {}
        self.depth = 0
        self._effects: dict[Effect, None] = {}
        self._folders = {scene.cwd}
        self._steps = steps
        self._characters = limits.EXPANDED_CHARS
        # A backstop for work that is charged too little. It counts processor time, so a busy machine does not trip it.
        self._deadline = time.thread_time() + limits.SHELL_CPU_SECONDS
        self._earliest = time.monotonic() + limits.SHELL_CPU_SECONDS
        self._covering: dict[tuple[Kind, str], list[str]] = {}

    @property
    def effects(self) -> tuple[Effect, ...]:
        return tuple(self._effects)

    def step(self, cost: int = 1) -> None:
        """Charge for work, before doing it. A step is about ten microseconds."""
        self._steps -= cost
        # Processor time is slow to read, and cannot have run out before the wall clock has.
        if self._steps < 0 or (cost and time.monotonic() > self._earliest and time.thread_time() > self._deadline):
            raise TooComplexError

    def scan(self, text: str) -> str:
        """Charge for looking through text."""
        if len(text) > 64:
            # Lines and brackets are handled one at a time, and the rest in bulk.
            self.step((len(text) + 64 * (text.count("\n") + text.count("["))) // 1024)
        return text

    def spend(self, text: str) -> str:
        """Count produced text against the limit, so that doubling a variable in a loop ends early."""
        self._characters -= len(text)
        if self._characters < 0:
            raise TooComplexError
        return self.scan(text)

    def substitute(self, text: str, old: str, new: str) -> str:
        """Like `str.replace`, but the size of the result is checked before it is built."""
        if text.count(old) * len(new) > self._characters:
            raise TooComplexError
        return self.spend(text.replace(old, new))

    def add(self, effect: Effect) -> None:
        if len(self._effects) >= limits.EFFECTS and effect.kind is not Kind.UNKNOWN:
            raise TooComplexError
        # Only the next step may raise, since running out of steps is itself noted through here.
        self._steps -= len(effect.target) // 512
        self._effects[effect if effect.target.isascii() else replace(effect, target=_shown(effect.target))] = None

    @contextmanager
    def keeping(self, wanted: Callable[[Effect], bool]) -> Iterator[None]:
        """Keep only some of the effects that are noted inside."""
        outer, self._effects = self._effects, {}
        try:
            yield
        finally:
            outer.update((effect, None) for effect in self._effects if wanted(effect))
            self._effects = outer

    @contextmanager
    def elsewhere(self) -> Iterator[None]:
        """What is noted inside happens on another machine, where no path is in the project."""
        outer, self._effects = self._effects, {}
        try:
            yield
        finally:
            for effect in self._effects:
                is_here = effect.place in (Place.PROJECT, Place.HOST)
                outer[replace(effect, place=Place.OUTSIDE) if is_here else effect] = None
            self._effects = outer

    def unknown(self, note: str) -> None:
        self.add(Effect(Kind.UNKNOWN, _shown(self.source), note=_shown(note)))

    def run(self, program: str, risk: Risk | None = None) -> None:
        self.add(Effect(Kind.EXEC, _shown(program), risk=risk))

    def reach(self, address: str, *, sends: bool = False, note: str | None = None, carried: str = "") -> None:
        """Note a connection. An address that itself carries local data sends it."""
        self.step()
        where = endpoint(self.scan(address))
        if where.is_loopback:
            risk = Risk.TAMPER if self.scene.is_remits_port(where.port) else None
            self.add(Effect(Kind.SEND if sends else Kind.REQUEST, where.host, Place.LOOPBACK, risk))
            return
        kind = Kind.SEND if sends or marks.is_local(address) else Kind.REQUEST
        risk = Risk.CREDENTIAL if where.serves_credentials else None
        target = self.source if "…" in where.host or not where.host else where.host
        self.addresses[_shown(address)] = effect = Effect(kind, _shown(target), Place.INTERNET, risk, note=note)
        self.carried[effect] = marks.gaps(self.carried.get(effect, "") + address + carried)
        self.add(effect)

    def add_remote(self, words: list[str]) -> None:
        """Note the name and address of a new git remote, which later calls must be able to recognise."""
        if any(map(_SURROGATE.search, words)):
            self.unknown("the remote is not text")
        else:
            self.new_remotes += words

    def locate(self, word: str, cwd: str) -> str:
        """Return the absolute path for `word`, through the links that this call has made, and not yet normalised."""
        if len(self.scan(word)) > limits.PATH_CHARS:
            word = marks.UNKNOWN + shorten(word, limits.PATH_CHARS) + marks.UNKNOWN
        cwd = cwd if len(cwd) <= limits.PATH_CHARS else marks.UNKNOWN
        path = word if word.startswith("/") or marks.GAP.match(word) else f"{cwd}/{word}"
        path = _SURROGATE.sub("\ufffd", path.replace("\0", marks.UNKNOWN))
        self.step(path.count("/") // 16)
        if not self.links:
            return path
        self.step(path.count("/"))
        walked = path.partition("/")[0]
        for name in path.split("/")[1:]:
            walked = self.links.get(normalise(f"{walked}/{name}"), f"{walked}/{name}")
        return walked

    def absolute(self, word: str, cwd: str) -> str:
        path = self.locate(word, cwd)
        return path if marks.GAP.search(path) else normalise(path)

    def is_folder(self, path: str) -> bool:
        """Whether `path` is a folder now, or may be once the earlier steps have run."""
        self.step(1 + len(self._folders) // 64)
        return os.path.isdir(path) or any(is_within(folder, path) for folder in self._folders)

    def read(self, word: str, cwd: str, *, tree: bool = False) -> str:
        """Note a read, and return marks that stand for what is read."""
        path = self.absolute(word, cwd)
        if marks.OBSCURED in path or marks.DOWNLOADED in path:
            self.unknown("the file to read is worked out as the command runs")
        elif marks.SECRET in path:
            self.run(self.source, Risk.CREDENTIAL)
        risk = self._touch(Kind.READ, word, cwd, tree=tree)
        if _DEVICE.fullmatch(path):
            return "".join(map(self.spend, self.contents.get(path, ())))
        if self.is_downloaded(path):
            return marks.DOWNLOADED
        earlier = marks.derived("".join(self.written(path)))
        return earlier + (marks.SECRET if risk is Risk.CREDENTIAL else marks.LOCAL)

    def written(self, path: str) -> list[str]:
        """Return each text that this call may have put in a file."""
        texts = self.contents.get(path, ())
        self.step(len(texts))
        return [self.scan(text) for text in texts]

    def write(self, word: str, cwd: str, content: str = "", *, tree: bool = False) -> None:
        path = self.absolute(word, cwd)
        self._touch(Kind.WRITE, word, cwd, tree=tree)
        if _DEVICE.fullmatch(path):
            return
        if marks.DOWNLOADED in self.scan(content):
            self.downloads.append(path)
        if content:
            self.contents.setdefault(path, []).append(content)

    def append(self, word: str, cwd: str, content: str) -> None:
        """Note a write that continues what this call has already put in the file."""
        path = self.absolute(word, cwd)
        texts = self.contents.pop(path, [])
        self.write(word, cwd, content)
        # A file's or a program's output is opaque, and stays apart from the text around it.
        if any(marks.MARK.sub("", text[:64]) for text in texts) and marks.MARK.sub("", content):
            self.step(len(texts) + sum(map(len, texts)) // 16384)
            self.contents[path] = [text if text == marks.LOCAL else text + self.spend(content) for text in texts]
        elif texts:
            self.step(len(texts) // 16)
            self.contents[path] = texts + self.contents.get(path, [])

    def make_folder(self, word: str, cwd: str) -> None:
        self.write(word, cwd)
        self._folders.add(self.absolute(word, cwd))

    def delete(self, word: str, cwd: str) -> None:
        self._touch(Kind.DELETE, word, cwd, tree=True)

    def risk_of(self, kind: Kind, word: str, cwd: str) -> Risk | None:
        """Say what touching `word` would risk, without noting it."""
        return next((effect.risk for effect in self._on(kind, self.locate(word, cwd), tree=False) if effect.risk), None)

    def is_downloaded(self, path: str) -> bool:
        self.step((len(self.scene.downloads) + len(self.downloads)) // 64)
        if any(is_within(path, earlier) for earlier in self.scene.downloads) and os.path.exists(path):
            return True
        # An archive unpacked into a folder that is in use accounts only for the files that are new.
        return any(
            path == download or (is_within(path, download) and not os.path.exists(path)) for download in self.downloads
        )

    def _touch(self, kind: Kind, word: str, cwd: str, *, tree: bool) -> Risk | None:
        path = self.locate(word, cwd)
        if not word or _DEVICE.fullmatch(path):
            return None
        if socket := _SOCKET.fullmatch(path):
            self.reach(f"{socket[1]}:{socket[2]}", sends=kind is not Kind.READ)
            return None
        effects = self._on(kind, path, tree=tree)
        if kind is not Kind.READ and marks.GAP.search(path):
            if harmless := self._on_any_name(kind, path, tree=tree):
                effects += harmless
            else:
                self.unknown(f"the file to {kind.removeprefix('file.')} is worked out as the command runs")
        for effect in effects:
            self.add(effect)
        return next((effect.risk for effect in effects if effect.risk), None)

    def _on_any_name(self, kind: Kind, path: str, *, tree: bool) -> list[Effect]:
        """Return the effects on a path such as `logs/$ID.txt`, if they are harmless whatever name fills its gaps."""
        pattern = wildcards.gaps_as_names(path)
        effects = self._on(kind, pattern, tree=tree) if pattern else []
        is_harmless = all(each.place in (Place.PROJECT, Place.SCRATCH) and not each.risk for each in effects)
        return effects if is_harmless else []

    def _on(self, kind: Kind, path: str, *, tree: bool) -> list[Effect]:
        """Return the effect on `path`, and on each thing that its wildcards cover and that is judged otherwise."""
        if marks.GAP.search(path):
            self.step(2 + len(path) // 32)
            risk = self.paths.risk(kind, path, path, Place.OUTSIDE, tree=tree)
            return [Effect(kind, _shown(path), Place.OUTSIDE, risk)] if risk or kind is Kind.READ else []
        effect = self._on_one(kind, path, tree=tree)
        if not marks.WILDCARD.search(path):
            return [effect]
        if (kind, path) not in self._covering:
            self._covering[kind, path] = self._covered(kind, path)
        others = (self._on_one(kind, match, tree=tree) for match in self._covering[kind, path])
        return [effect, *(other for other in others if (other.place, other.risk) != (effect.place, effect.risk))]

    def _on_one(self, kind: Kind, path: str, *, tree: bool) -> Effect:
        self.step(6 + path.count("/") // 2 + len(path) // 32 + len(self.paths.new_worktrees) // 32)
        written = normalise(path)
        folder, name = os.path.split(path)
        # Deleting a link leaves what it points at, unless a trailing slash goes through it.
        keeps_link = kind is Kind.DELETE and name not in ("", ".", "..")
        resolved = os.path.join(os.path.realpath(folder), name) if keeps_link else os.path.realpath(path)
        place = self.paths.place(kind, resolved)
        risk = self.paths.risk(kind, written, resolved, place, tree=tree)
        return Effect(kind, _shown(written), place, risk, _shown(resolved) if resolved != written else None)

    def _covered(self, kind: Kind, path: str) -> list[str]:
        pattern = normalise(path)
        self.step(20 + 2 * pattern.count("/") + len(pattern) // 4)
        name, folder = os.path.basename(pattern), wildcards.fixed_folder(pattern)
        is_search = marks.BELOW in pattern
        if is_search and not marks.MARK.sub("", name) and (kind is not Kind.READ or marks.PLAIN in name):
            return []
        # A search for `*.json` covers only what exists; one for `.env*` shows what it is after.
        is_vague = is_search and marks.WILDCARD.match(name)
        landmarks = (mark for mark in self.paths.landmarks(folder) if wildcards.could_match(pattern, mark))
        present = wildcards.existing(pattern, self.step)
        self.step(len(present) * (2 + len(pattern) // 64))
        notable = [path for path in present if self._is_notable(kind, path, folder)]
        suffix = "/" if path.endswith("/") else ""
        return [mark for mark in landmarks if not is_vague or os.path.exists(mark)] + [p + suffix for p in notable]

    def _is_notable(self, kind: Kind, path: str, folder: str) -> bool:
        """Pass over the glob's ordinary matches cheaply: there may be thousands."""
        groups = ("credential",) if kind is Kind.READ else ("tamper", "settings_folders", "persistence", "history")
        if any(self.paths.is_in(group, path) for group in groups):
            return True
        if any(is_within(own, path) for own in (*self.scene.remit_paths, self.paths.home, self.paths.project)):
            return True
        while len(path) > len(folder) and not os.path.islink(path):
            path = os.path.dirname(path)
        return len(path) > len(folder)


@lru_cache(maxsize=8)
def _shown(text: str) -> str:
    return marks.show(text) if text.isascii() else _SURROGATE.sub("\ufffd", marks.show(text))
