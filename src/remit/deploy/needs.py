"""What a bundle's agents need from wherever they run: a model, secrets, programs and a sandbox."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from remit.agents.models.conversation import Model
from remit.agents.models.routing import Router
from remit.core.errors import RemitError
from remit.core.labels import Sensitivity
from remit.deploy.contents import Contents
from remit.deploy.options import VARIABLE
from remit.gate import projects
from remit.secrets.names import folded, referred_to
from remit.tools import web
from remit.tools.manifest import Manifest
from remit.tools.templates import PLACEHOLDER, SECRET

API_TOKEN = "REMIT_API_TOKEN"

_ENV = "env:"
_MODEL_SETTING = re.compile(r"(?:OPENROUTER|OPENAI|ANTHROPIC|(?:GOOGLE_)?GEMINI|CHAT)_(?:BASE_URL|MODEL)")
_BUBBLEWRAP = ("bubblewrap", "bwrap", "landlock")
_CONTAINERS = ("tier1", "docker", "podman")


@dataclass(frozen=True)
class Needs:
    """`secrets` says what each variable is for. `sandboxed` are the tools that run in `tier`."""

    models: list[Model]
    variables: dict[str, str]
    secrets: dict[str, str]
    programs: list[str]
    sandboxed: list[str]
    tier: str | None


def variables_here(contents: Contents) -> dict[str, str]:
    return contents.project.variables | {name: value for name, value in os.environ.items() if value}


def needs_of(contents: Contents, given: Sequence[str]) -> Needs:
    """`given` are the secrets that the user named."""
    here = variables_here(contents)
    models = _models(contents, here, given)
    used = {each for model in models for each in (model.settings.base_url, model.settings.model)}
    settings = {name: value.strip().rstrip("/") for name, value in here.items() if _MODEL_SETTING.fullmatch(name)}
    secrets = {API_TOKEN: "the API's admin key"} | {each.key: f"the model {each.title}" for each in models if each.key}
    secrets |= {_variable(reference, user): user for reference, user in _references(contents)}
    contained = (each.name for each in contents.tools if not each.manifest.http or each.manifest.output.custom)
    sandboxed = [*contents.builtins, *contained]
    return Needs(
        models,
        {name: value for name, value in sorted(settings.items()) if value in used},
        secrets | {name: "named with --secret" for name in given if name not in secrets},
        sorted(set(_programs(contents))),
        sandboxed,
        _tier(contents) if sandboxed else None,
    )


def _models(contents: Contents, here: Mapping[str, str], given: Sequence[str]) -> list[Model]:
    """Each key is stood in for by its own name, so `Model.key` says which variable a run would read."""
    settings = contents.project.settings
    tables = settings.models
    named = [each for each in given if each.endswith("_API_KEY")] or [
        each for each in here if each.endswith("_API_KEY")
    ]
    plain = {name: value for name, value in here.items() if _MODEL_SETTING.fullmatch(name)}
    keys = [*named, *(each.api_key_env for each in tables.values() if each.api_key_env)]
    try:
        router = Router(tables, plain | {name: name for name in keys}, None)
    except RemitError:
        # The key need not be on this machine.
        keys += [f"{each.provider.upper()}_API_KEY" for each in tables.values()]
        router = Router(tables, plain | {name: name for name in keys}, None)
    models = [router.usual]
    if settings.data.confidential_tools or settings.data.confidential:
        with contextlib.suppress(RemitError):
            models.append(router.choose(Sensitivity.CONFIDENTIAL))
    return list(dict.fromkeys(models))


def _references(contents: Contents) -> Iterator[tuple[str, str]]:
    for tool in contents.tools:
        names = web.secret_names(tool.manifest.http) if tool.manifest.http else []
        texts = contents.servers[tool.manifest.mcp.server].env.values() if tool.manifest.mcp else ()
        marks = (each for text in texts for each in PLACEHOLDER.findall(text))
        names += [each.removeprefix(SECRET) for each in marks if each.startswith(SECRET)]
        yield from ((name, f"the tool {tool.name}") for name in names)
    settings = contents.project.settings
    written = {f"the webhook {hook.name}": hook.secret for each in contents.sources for hook in each.webhooks}
    written["[mail]"] = settings.mail.password
    written["[http] webhook_verify"] = settings.http.webhook_verify.secret if settings.http.webhook_verify else None
    for user, text in written.items():
        if text and not text.startswith(("vault://", "file://", _ENV)):
            raise RemitError(f"The secret of {user} is written out", "Name it instead, as vault://NAME or env:NAME.")
        if text:
            yield text, user


def _variable(reference: str, user: str) -> str:
    if reference.startswith(_ENV):
        if not re.fullmatch(VARIABLE, name := reference.removeprefix(_ENV)):
            raise RemitError(f"The variable for {user} is not in form", "Use capital letters, digits and `_`.")
        return name
    name, field = referred_to(reference)
    if field:
        raise RemitError(f"A variable has no fields, and {user} asks for one of {name}", "Name a secret of its own.")
    return f"TOOLCLAD_SECRET_{folded(name)}"


def _programs(contents: Contents) -> Iterator[str]:
    """Yield those that the image must have: whatever is not the project's own, and its scripts' interpreters."""
    root = contents.project.root
    for tool in contents.tools:
        manifest = tool.manifest
        if (parser := manifest.output.custom) and not projects.path_in(root, parser):
            raise RemitError(f"The parser of {tool.name} is outside the project", "Move it into the project.")
        program = contents.servers[manifest.mcp.server].command if manifest.mcp else _program(manifest)
        for word in filter(None, (program, parser)):
            if (name := projects.path_in(root, word)) is None or name not in contents.files:
                yield word
            elif os.path.isabs(word):
                raise RemitError(f"{tool.name} names {word} by its place on this machine", f"Write ./{name}.")
            elif found := re.match(rb"#! *(?:/usr/bin/env +(?:-S +)?)?([!-~]+)", contents.files[name]):
                yield found[1].decode()


def _program(manifest: Manifest) -> str:
    if manifest.http:
        return ""
    line = manifest.session.startup_command if manifest.session else manifest.command.template
    with contextlib.suppress(ValueError, IndexError):
        return "" if "{" in (word := shlex.split(line)[0]) else word
    return manifest.command.executor or manifest.tool.binary


def _tier(contents: Contents) -> str:
    """Return the tier that a run would ask for in the image, which has no container engine."""
    settings = contents.project.settings.sandbox
    has_image = any(key.lower() == "image" and value for key, value in settings.docker.items())
    asked = [each.lower() for each in (settings.tier, *(each.agent.sandbox for each in contents.agents)) if each]
    usable = _BUBBLEWRAP if has_image else (*_BUBBLEWRAP, *_CONTAINERS)
    return next((each for each in asked if each not in usable), "bubblewrap")
