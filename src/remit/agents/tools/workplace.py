"""The sandboxes in which an agent's built-in tools run, and what of the project they may see."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from remit.agents.run import Actor, Run
from remit.authority.terms import Terms, parse_terms
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.globs import match_name, match_path
from remit.core.home import users_home
from remit.core.labels import Sensitivity
from remit.effects.repository import find_project
from remit.gate import projects
from remit.gate.gate import Gate
from remit.gate.membership import team_of
from remit.sandbox import contained
from remit.sandbox.gated import Gated
from remit.sandbox.granted import Extras, Site, bare_plan, granted_hosts, granted_plan
from remit.sandbox.plan import Limits, Mount, Network, Outcome, Plan, access_to

# From the least that a sandbox can do with a path to the most.
_ACCESS = (None, "hidden", "temporary", "read", "write")
_OWN_FOLDERS = ("agents", "policies", ".remit", ".symbi")


class Workplace:
    """`also` are agents whose Grants must agree as well."""

    def __init__(self, run: Run, actor: Actor, cwd: str | None = None, also: Sequence[str] = ()) -> None:
        self._run, self._agents = run, [*(each.principal for each in actor.chain), *also]
        self.root, self.tier = run.runtime.project.root, run.runtime.tier(actor.chain)[0]
        project, user = find_project(cwd) if cwd else run.runtime.gate_project, os.path.realpath(users_home(os.environ))
        own = run.runtime.gate.guarded
        self.site = Site(project, cwd or str(self.root), user, own, os.environ, self.tier.uses_this_system)
        self._kept_apart = (projects.VARIABLES, *run.runtime.project.memory_files)

    def sensitivity_of(self, name: str) -> Sensitivity:
        """`name` is a path from the root. A pattern with no slash fits at any depth, and a folder's covers it."""
        labels, parts = self._run.runtime.settings.data, _folded(name).split("/")

        def fits(pattern: str) -> bool:
            bare = _folded(pattern).strip().removeprefix("./").rstrip("/")
            if "/" not in bare:
                return any(match_name(bare, part) for part in parts)
            return any(match_path(bare.lstrip("/"), "/".join(parts[:end])) for end in range(1, len(parts) + 1))

        if _folded(name) in map(_folded, self._kept_apart) or any(map(fits, labels.secret)):
            return Sensitivity.SECRET
        return Sensitivity.CONFIDENTIAL if any(map(fits, labels.confidential)) else Sensitivity.PUBLIC

    def governs(self, name: str) -> bool:
        """Whether a file says what the agent is, or what it may do."""
        lower = name.lower()
        own = (*projects.SETTINGS, projects.VARIABLES, projects.TYPES, projects.SCOPE, projects.SERVERS)
        is_signed = (
            lower in own or lower.endswith((projects.MANIFEST, ".symbi")) or name in self._run.runtime.project.texts
        )
        return is_signed or lower.partition("/")[0] in _OWN_FOLDERS

    def only(
        self, mount: Mount, argv: Sequence[str], stdin: bytes = b"", most: int = limits.TOOL_OUTPUT_BYTES
    ) -> Outcome:
        """Run one of the system's own programs, with nothing of the project but `mount`."""
        if os.path.realpath(mount.path) != mount.path:
            raise RemitError("A link has been put in its path since the call was allowed")
        bounds = Limits(self._run.limits.tool_timeout_seconds, output_bytes=most)
        # A folder is writable only so that one file can be put in it. The rest must not be copied.
        beside = Path(mount.path).iterdir() if self.tier.takes_copies and mount.access == "write" else ()
        hidden = [Mount(path, "hidden") for path in map(str, beside) if path not in argv]
        plan = bare_plan(replace(self.site, cwd="/"), Extras([mount, *hidden], limits=bounds))
        return contained.run(self._run.runtime.home, self.tier, plan, argv, stdin)

    def whole_project(self, gate: Gate, extras: Extras, *, can_write: bool = True) -> Plan:
        """The least that every Grant in the chain allows, less the data that this run's model may not see."""
        team = list(map(parse_terms, team_of(gate.home).grants(*self._agents)))
        first, *others = (granted_plan(terms, self.site, extras, team) for terms in self._terms(gate))
        mounts = list(first.mounts)
        for other in others:
            paths = {each.path: each for each in (*other.mounts, *mounts)}
            least = {
                path: min(access_to(path, mounts), access_to(path, other.mounts), key=_ACCESS.index) for path in paths
            }
            mounts = [each._replace(access=access) for path, each in paths.items() if (access := least[path])]
        names = (*_OWN_FOLDERS, *self._run.runtime.project.texts)
        fixed = {os.path.realpath(path) for name in names if os.path.exists(path := f"{self.root}/{name}")}
        insides = tuple(f"{path}/" for path in fixed)
        outermost = (path for path in sorted(fixed) if not path.startswith(insides))
        mounts += [Mount(path, "read") for path in outermost if access_to(path, mounts) == "write"]
        mounts += [Mount(path, "hidden") for path in self._unseen() if access_to(path, mounts) in ("read", "write")]
        hidden = [
            each.path + "/" for each in mounts if each.access == "hidden" and each.path.startswith(f"{self.root}/")
        ]
        mounts = [each for each in mounts if not each.path.startswith(tuple(hidden))]
        if can_write:
            return replace(first, mounts=tuple(mounts))
        read_only = (each._replace(access="read") if each.access == "write" else each for each in mounts)
        return replace(first, mounts=tuple(read_only), swept=())

    def network(self, gate: Gate, more: Sequence[str] = ()) -> Network:
        first, *others = (granted_hosts(terms, self.site) for terms in self._terms(gate))
        hosts = [host for host in first if all(host in each for each in others)]
        return Gated(gate, self._agents[0], self.site, self._agents[1:]).network([*hosts, *more])

    def _terms(self, gate: Gate) -> list[Terms]:
        authority, texts = gate.authority.current(), dict[str, None]()
        for agent in self._agents:
            if (grant := authority.grant_for(agent, self.site.project)) is None:
                raise RemitError(
                    f"No Grant covers {agent} in {self.site.project}", "Issue one with `remit grant issue`."
                )
            texts[grant.terms] = None
        return list(map(parse_terms, texts))

    def _unseen(self) -> Iterator[str]:
        """A program could read anything, so what would raise the run's label is not there. Nor is its history."""
        labels, allowed = self._run.runtime.settings.data, self._run.sensitivity.rank
        found = [str(self.root / name) for name in self._kept_apart if (self.root / name).is_file()]
        known = len(found)
        for folder, folders, files in os.walk(self.root) if labels.secret or labels.confidential else ():
            for name in [*folders, *files]:
                path = os.path.join(folder, name)
                is_unseen = self.sensitivity_of(os.path.relpath(path, self.root)).rank > min(allowed, 1)
                found += [path] * (is_unseen and path not in found[:known])
                if name in folders and (is_unseen or name == ".git"):
                    folders.remove(name)
        history = [f"{self.site.project}/.git"] * (len(found) > known and os.path.exists(f"{self.site.project}/.git"))
        return map(os.path.realpath, (*found, *history))


def _folded(name: str) -> str:
    """A file system may spell an accent or a letter's case otherwise than the user typed it."""
    return unicodedata.normalize("NFC", name).lower()
