"""Builds a sandbox's plan from the Grant that decides its calls. The plan is never wider than the Grant."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import platformdirs

from remit.authority.judge import judge_effects
from remit.authority.terms import Terms
from remit.core.calls import digest_of
from remit.core.decisions import Verdict
from remit.core.effects import FILE_KINDS, NETWORK_KINDS, Effect, Kind, Place, Risk
from remit.core.home import under_home
from remit.effects.scene import is_within
from remit.sandbox import git, planting, surroundings
from remit.sandbox.known import known
from remit.sandbox.plan import Access, Limits, Mount, Plan, access_to
from remit.sandbox.searching import search
from remit.sandbox.tier import SandboxError

_NARROWER = {("write", "read"), ("write", "hidden"), ("read", "hidden")}


@dataclass(frozen=True)
class Site:
    """`own_paths` are remit's own, with its state folder first. `environment` is the one outside."""

    project: str
    cwd: str
    home: str
    own_paths: Sequence[str]
    environment: Mapping[str, str]
    uses_this_system: bool = True


@dataclass(frozen=True)
class Extras:
    """What the person who starts the sandbox adds to the Grant."""

    mounts: Sequence[Mount] = ()
    # Programs that must run, and folders that must be readable, wherever they are installed.
    programs: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    folders: Sequence[str] = ()


def bare_plan(site: Site, extras: Extras) -> Plan:
    """Programs, an empty home and /tmp, and the extras. It has nothing of the project, and no network."""
    return _finished(site, _base(site, extras), extras, {}, (), {})


def granted_plan(terms: Terms, site: Site, extras: Extras, team: Sequence[Terms] = ()) -> Plan:
    """The bare plan, the project and its caches, and the paths that the Grant's rules name. `team` only takes away."""
    project, home = site.project, site.home
    if is_within(home, project):
        raise SandboxError(
            f"The project would be {project}, which holds your home folder", "Run it in a project's folder."
        )

    grants, base = (terms, *team), _base(site, extras)
    mounts = [*base, whole := Mount(project, _access(grants, project, site))]
    shared = git.shared_folder(project)
    mounts += [whole._replace(path=shared)] if shared else []
    for path in sorted(_named_paths(terms, site)):
        named = Mount(path, _access(grants, path, site))
        is_unseen = named.access == "hidden" and access_to(path, mounts) in (None, "temporary")
        mounts += [] if is_unseen or is_within(home, path) else [named]
    mounts += extras.mounts
    if team:
        # What the person adds is a local setting too. Programs, and what has a source elsewhere, are remit's own doing.
        added = [each.path for each in extras.mounts if not (each.source or is_within(each.path, site.own_paths[0]))]
        for path in sorted({*added, *(path for each in team for path in _named_paths(each, site))}):
            most = _access(team, path, site)
            mounts += [Mount(path, most)] * ((access_to(path, mounts), most) in _NARROWER)

    roots = [each.path for each in mounts[len(base) :] if not each.source and os.path.isdir(each.path)]
    roots = [root for root in roots if access_to(root, mounts) != "hidden"]
    found = [path for root in roots if root != shared for kind, path in search(root) if kind == "credential"]
    shown = git.committed(project, found) | {each.path for each in extras.mounts}
    readings = (Effect(Kind.READ, path, Place.PROJECT, Risk.CREDENTIAL) for path in found if path not in shown)
    hidden = [each.target for each in readings if not _allow(grants, each, site)]
    swept = tuple(root for root in roots if access_to(root, mounts) == "write")
    mounts += _kept_from_writing(project, swept, mounts) + [Mount(path, "hidden") for path in hidden]

    cache = os.path.join(platformdirs.user_cache_dir("remit"), "sandbox", digest_of(project)[7:23])
    os.makedirs(cache, mode=0o700, exist_ok=True)
    variables = {name: os.path.join(cache, inner).rstrip("/") for name, inner in known().caches.items()}
    variables |= surroundings.registry_variables(home, site.environment)
    variables |= {"GIT_CONFIG_SYSTEM": "{remit}/gitconfig", "UV_LINK_MODE": "copy"}
    files = git.settings(project, home, [path for path in hidden if is_within(path, project)])
    return _finished(site, [*mounts, Mount(cache, "write")], extras, variables, swept, files)


def granted_hosts(terms: Terms, site: Site) -> list[str]:
    """Return the registries, the project's remotes and the hosts that the Grant names, as `host` or `host:port`."""
    configured = surroundings.hosts_in(" ".join(surroundings.registry_variables(site.home, site.environment).values()))
    registries = [f"{host}:443" for host in known().registries]
    return [*registries, *configured, *git.remote_hosts(site.project), *named_hosts(terms)]


def named_hosts(terms: Terms) -> list[str]:
    rules = (rule for rule in terms.rules if rule.verdict == "allow" and NETWORK_KINDS & (rule.effects or frozenset()))
    return [target for rule in rules for target in rule.targets or ()]


def _allow(grants: Sequence[Terms], effect: Effect, site: Site) -> bool:
    answers = (judge_effects(each, [effect], home=site.home, project=site.project)[0] for each in grants)
    return all(answer.verdict is Verdict.ALLOW for answer in answers)


def _access(grants: Sequence[Terms], path: str, site: Site) -> Access:
    place = Place.PROJECT if is_within(path, site.project) else Place.OUTSIDE
    # No rule names this file, so it gets the answer for the folder as a whole.
    probe = f"{path}/any file" if os.path.isdir(path) else path
    refused = {kind for kind in FILE_KINDS if not _allow(grants, Effect(kind, probe, place), site)}
    return "hidden" if Kind.READ in refused else "read" if refused else "write"


def _base(site: Site, extras: Extras) -> list[Mount]:
    mounts = [Mount("/tmp", "temporary"), Mount(site.home, "temporary")]
    if site.uses_this_system:
        mounts += surroundings.system(site.home, site.environment)
        programs = [
            path for name in extras.programs for path in surroundings.of_program(name, site.home, site.environment)
        ]
        mounts += surroundings.missing_from(mounts, [*programs, *extras.folders])
    # What is in the project is the Grant's to decide.
    return [mount for mount in mounts if not is_within(mount.path, site.project) or site.project in ("/", site.home)]


def _finished(
    site: Site,
    mounts: list[Mount],
    extras: Extras,
    variables: dict[str, str],
    swept: tuple[str, ...],
    files: dict[str, str],
) -> Plan:
    mounts = mounts + [each for each in extras.mounts if each not in mounts]
    mounts += [
        each
        for each in surroundings.credentials_in(mounts, site.home)
        if each.path not in (m.path for m in extras.mounts)
    ]
    for place, path in enumerate(site.own_paths):
        is_state = os.path.realpath(path) == os.path.realpath(site.own_paths[0]) or place == 0
        if (
            os.path.exists(path)
            and not os.path.islink(path)
            and access_to(path, mounts) in ("write", "read" if is_state else "")
        ):
            mounts.append(Mount(path, "hidden" if is_state else "read"))
    outside = surroundings.variables(site.home, site.environment, uses_this_system=site.uses_this_system)
    if os.path.isdir(f"{site.home}/.rustup"):
        outside["RUSTUP_HOME"] = f"{site.home}/.rustup"
    return Plan(
        site.cwd, tuple(mounts), outside | variables | dict(extras.variables), extras.limits, None, swept, files
    )


def _named_paths(terms: Terms, site: Site) -> Iterator[str]:
    """Yield what is there of each path that a rule names. A pattern that ends in `**` is its whole folder."""
    for rule in terms.rules:
        if rule.effects is None or rule.effects & FILE_KINDS:
            for target in rule.targets or ():
                # In a Grant, a bracket is only a bracket.
                pattern = under_home(target.replace("[", "[[]"), glob.escape(site.home))
                pattern = os.path.join(glob.escape(site.project), pattern)
                paths = glob.iglob(re.sub(r"/(?:\*\*)?$", "", pattern), recursive=True, include_hidden=True)
                yield from map(os.path.realpath, paths)


def _kept_from_writing(project: str, swept: Sequence[str], mounts: list[Mount]) -> list[Mount]:
    paths = [path for root in swept for path in planting.guarded_paths(root)]
    paths += git.hooks_folders(project) + [each.path for each in git.other_worktrees(project)]
    # A link cannot be mounted on. What it leads to can, and the sweep notices a link that has changed.
    real = dict.fromkeys(map(os.path.realpath, paths))
    return [Mount(path, "read") for path in real if os.path.exists(path) and access_to(path, mounts) == "write"]
