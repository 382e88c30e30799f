"""One agent made ready to go, and what holds of every target."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from remit.authority.terms import parse_terms, profile_text
from remit.core import limits
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.redaction import TOKEN
from remit.deploy import bundle, scanning
from remit.deploy.bundle import Bundle
from remit.deploy.contents import Contents, gather
from remit.deploy.needs import Needs, needs_of, variables_here
from remit.deploy.options import Options, Target
from remit.effects.network import endpoint
from remit.effects.repository import find_project
from remit.gate import projects, upkeep
from remit.policy.sources import policy_files

DOCKER_HOST = "host.docker.internal"
DATABASE = "REMIT_DATABASE_URL"
_MASTER_KEY = "REMIT_MASTER_KEY"
# A probe for an image that may have no curl.
READY = 'import urllib.request as u; u.build_opener(u.ProxyHandler({})).open("http://127.0.0.1:8080/api/v1/health/%s")'


@dataclass(frozen=True)
class Deployment:
    target: Target
    name: str
    options: Options
    contents: Contents
    needs: Needs
    bundle: Bundle
    notes: list[str]

    @property
    def agent(self) -> str:
        return self.bundle.manifest.agent

    @property
    def tag(self) -> str:
        return self.bundle.digest.removeprefix("sha256:")[:16]

    def reference(self, variable: str) -> str:
        """Return the name of a secret in the cloud's store."""
        return self.options.references.get(variable) or f"{self.name}-{variable.lower().replace('_', '-')}"

    def check(self) -> None:
        """Refuse what cannot work in any container."""
        tier = self.needs.tier
        if tier not in (None, "bubblewrap"):
            why = "contains nothing" if tier in ("none", "tier0") else "cannot start inside a container"
            remedy = 'Set [sandbox] tier = "bubblewrap", and take `sandbox` out of the agent. '
            raise RemitError(
                f"The tools of {self.agent} run in the tier {tier}, which {why}",
                remedy + "To keep the tier, start a bundle from --output on a machine that has it.",
            )
        for model in self.needs.models:
            where = endpoint(model.settings.base_url)
            if where.is_loopback or (where.host == DOCKER_HOST and self.target != "local"):
                near = f"http://{DOCKER_HOST}:{where.port or 80}/…, with the server listening where Docker can reach it"
                better = near if self.target == "local" else "an address that the cloud can reach"
                raise RemitError(
                    f"The model {model.title} is at {model.settings.base_url}, which the container cannot reach",
                    f"Set its `base_url` to {better}. Add `local = true` if it may see confidential data.",
                )


def prepare(home: Home, root: Path, target: Target, agent: str | None, options: Options) -> Deployment:
    (options := options.with_defaults(target)).check(target)
    contents = gather(home, root, agent, options.include)
    here = variables_here(contents)
    for name, reference in options.references.items():
        if reference and (target == "local" or reference == here.get(name) or TOKEN.match(reference)):
            raise UsageError(f"--secret never takes the value of {name}", f"Pass only --secret {name}.")
    needs = needs_of(contents, list(options.references))
    if target == "cloudrun" or DATABASE in needs.secrets:
        needs.secrets.update({DATABASE: "PostgreSQL, for jobs and holds", _MASTER_KEY: "encrypts what is kept there"})
    if len(needs.secrets) > limits.DEPLOY_VALUES:
        raise RemitError(f"{contents.agents[0].name} needs more than {limits.DEPLOY_VALUES} secrets")
    variables = needs.variables | options.variables
    scanning.check(contents, variables, list(needs.secrets))
    base = options.base_image or bundle.BASE_IMAGE
    made = bundle.build(contents, needs, variables, base, options.package, options.extra)
    name = options.name or _name(contents.project.root.name, contents.agents[0].name)
    return Deployment(target, name, options, contents, needs, made, [*contents.notes, *_left_behind(home, contents)])


def _name(folder: str, agent: str) -> str:
    """It has the folder in it, so that two projects' `assistant` do not share a ledger."""
    whole = "-".join(dict.fromkeys(("remit", folder, agent)))
    name = re.sub(r"[^a-z0-9]+", "-", whole.lower()).strip("-")
    if len(name) <= 30 and whole.isascii() and name != "remit":
        return name
    return f"{name[:23].rstrip('-')}-{hashlib.sha256(whole.encode(errors='replace')).hexdigest()[:6]}"


def _left_behind(home: Home, contents: Contents) -> Iterator[str]:
    """What is in this machine's state does not travel, so the agent may be allowed more there than here."""
    authority, project = upkeep.read_authority(home), find_project(str(contents.project.root))
    usual, own = parse_terms(profile_text("agent")), contents.project.texts.get(projects.from_project(projects.GRANT))
    for each in (each for each in contents.agents if authority.has_ever_covered(each.principal, project)):
        if (grant := authority.grant_for(each.principal, project)) is None:
            yield f"The Grant of {each.name} was revoked here, and it gets a new one there."
            continue
        terms = parse_terms(grant.terms)
        # A first run sets this by itself, there as here.
        is_stock = replace(terms, provenance=replace(terms.provenance, trust_project=False)) == usual
        if grant.terms != own and (own or not is_stock):
            yield f"The Grant {grant.id} of {each.name} stays here. To take it along, put it in .remit/grant.toml."
    if home.policies.is_dir() and any(path.name != "baseline.cedar" for path in policy_files(home.policies)):
        yield f"Your policies in {home.policies} stay here. To take them along, copy them to .remit/policies/."
    if any(each.channels for each in contents.sources):
        yield "Chat connections stay here. See `remit docs deploy` for making them again there."
    if any(each.actions for own in contents.policies for each in own.permits("search_knowledge")):
        yield "The knowledge base stays here. See `remit docs deploy` for making it again there."
