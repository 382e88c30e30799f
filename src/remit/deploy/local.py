"""Docker: one container, with its state in a volume that outlives it."""

from remit.core import limits
from remit.core.errors import RemitError
from remit.deploy.deployment import DOCKER_HOST, READY, Deployment
from remit.deploy.needs import API_TOKEN, variables_here
from remit.deploy.steps import CONTEXT, Plan, Step
from remit.effects.network import endpoint

# Docker's filters forbid user namespaces and mounts, and a masked /proc cannot be mounted afresh.
_FOR_BUBBLEWRAP = ("seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined")
_LABEL = "remit.bundle"


def plan(deployment: Deployment) -> Plan:
    name, needs, digest = deployment.name, deployment.needs, deployment.bundle.digest
    (host, port), image, here = deployment.options.published, f"{name}:{deployment.tag}", _set_here(deployment)
    options = ["--cap-drop=ALL", "--security-opt=no-new-privileges", f"--env=REMIT_BUNDLE={digest}"]
    options += [f"--security-opt={each}" for each in _FOR_BUBBLEWRAP if needs.tier]
    options += [f"--env={each}" for each in needs.secrets]
    serving = ["--detach", f"--name={name}", f"--label={_LABEL}={digest}", "--init", "--restart=unless-stopped"]
    serving += ["--stop-timeout=30", f"--publish={host}:{port}:8080", f"--volume={name}:/state"]
    if any(endpoint(each.settings.base_url).host == DOCKER_HOST for each in needs.models):
        serving.append(f"--add-host={DOCKER_HOST}:host-gateway")
    listing = ["docker", "ps", "--all", "--quiet", f"--filter=name=^{name}$", f"--filter=label={_LABEL}"]
    steps = [
        Step("Build the image", ["docker", "build", f"--tag={image}", CONTEXT]),
        Step(
            "Check that the agent can run there",
            ["docker", "run", "--rm", *options, image, "--check"],
            has_secrets=True,
            remedy="Nothing that was running has been changed.",
        ),
        Step("Look for an earlier container", listing, finds="earlier"),
        Step("Stop it", ["docker", "stop", "<earlier>"], only_if="earlier"),
        Step("Remove it, and keep its volume", ["docker", "rm", "<earlier>"], only_if="earlier"),
        Step(
            "Start the container",
            ["docker", "run", *serving, *options, image],
            finds="container",
            has_secrets=True,
            remedy="If the port or the name is taken, pass --publish or --name.",
        ),
        Step(
            "See it become ready",
            ["docker", "exec", name, "python3", "-I", "-c", READY % "ready"],
            tries=30,
            remedy=f"See `docker logs {name}`.",
        ),
    ]
    notes = ["Docker's seccomp and AppArmor filters are off, so that bubblewrap can start."] * bool(needs.tier)
    notes += [f"Other machines can reach port {port}, which has no TLS."] * (not host.is_loopback)
    return Plan(
        steps,
        {each: "this shell or .env" if each in here else "not set" for each in needs.secrets},
        f"the Docker volume {name}",
        f"http://{'127.0.0.1' if host.is_unspecified else host}:{port}",
        notes,
        [f"docker logs --follow {name}", f"docker exec {name} remit audit verify", f"docker stop {name}"],
    )


def secrets(deployment: Deployment) -> dict[str, str]:
    """Return the values, which reach Docker only through its own environment."""
    here = _set_here(deployment)
    make = f'For {API_TOKEN}: echo "{API_TOKEN}=$(openssl rand -hex 24)" >> .env'
    if missing := [name for name in deployment.needs.secrets if name not in here]:
        remedy = "Put each in .env, or export it." + f" {make}" * (API_TOKEN in missing)
        raise RemitError(f"These secrets are not set: {', '.join(missing)}", remedy)
    if len(here[API_TOKEN]) < limits.TOKEN_CHARS:
        raise RemitError(f"{API_TOKEN} is shorter than {limits.TOKEN_CHARS} characters", make)
    return here


def _set_here(deployment: Deployment) -> dict[str, str]:
    return {
        name: value for name, value in variables_here(deployment.contents).items() if name in deployment.needs.secrets
    }
