"""Cloud Run: one instance of a service, with its ledgers on NFS and its jobs in PostgreSQL.

Cloud Run mounts NFS without locks, and starts a new instance before it stops the old. So no folder is ever used twice:
each instance begins its own, as a new machine would.
"""

import math
import re

from remit.authority.terms import parse_terms
from remit.core.errors import RemitError, UsageError
from remit.deploy.deployment import DATABASE, Deployment
from remit.deploy.steps import CONTEXT, Plan, Step
from remit.gate import projects

_SECRET = re.compile(r"([\w-]{1,255})(?::(latest|[0-9]{1,9}))?", re.ASCII)
_ELSEWHERE = "Take it out, or use `remit deploy local` on a virtual machine."
_PROBE = "httpGet.path=/api/v1/health/{},httpGet.port=8080,timeoutSeconds=5,periodSeconds={},failureThreshold={}"


def plan(deployment: Deployment) -> Plan:
    options, name = deployment.options, deployment.name
    _check(deployment)
    options.require("cloudrun", project="its id", region="where it runs", subnet="one that reaches the NFS share")
    here, region = [f"--project={options.project}", "--quiet"], f"--region={options.region}"
    account = f"{name}@{options.project}.iam.gserviceaccount.com"
    secrets = {each: _secret(each, deployment.reference(each)) for each in deployment.needs.secrets}
    steps = [
        Step(
            f"Find the secret for {variable}",
            ["gcloud", "secrets", "versions", "describe", version, f"--secret={secret}", *here],
            finds=variable,
            remedy=f"If it is missing, give its value to `gcloud secrets create {secret} --data-file=- {here[0]}`.",
        )
        for variable, (secret, version) in secrets.items()
    ]
    accounts = ["gcloud", "iam", "service-accounts"]
    making, seeing = [*accounts, "create", name, *here], [*accounts, "describe", account, *here]
    steps.append(Step("Make a service account with no roles", making, unless=seeing))
    reader = [f"--member=serviceAccount:{account}", "--role=roles/secretmanager.secretAccessor", "--condition=None"]
    # A new account takes a while to be known everywhere.
    steps += [
        Step(f"Let it read {each}", ["gcloud", "secrets", "add-iam-policy-binding", each, *reader, *here], tries=20)
        for each in dict.fromkeys(secret for secret, _ in secrets.values())
    ]
    flags = [
        f"--source={CONTEXT}",
        f"--service-account={account}",
        "--no-allow-unauthenticated",
        "--invoker-iam-check",
        # Only the second generation has NFS and namespaces. Schedules need the processor between requests.
        "--execution-environment=gen2",
        "--scaling=1",
        "--no-cpu-throttling",
        "--cpu=1",
        "--memory=2Gi",
        "--port=8080",
        "--timeout=3600",
        f"--subnet={options.subnet}",
        "--vpc-egress=private-ranges-only",
        "--clear-volumes",
        "--clear-volume-mounts",
        f"--add-volume=name=state,type=nfs,location={options.nfs}",
        "--add-volume-mount=volume=state,mount-path=/state",
        f"--set-env-vars=REMIT_BUNDLE={deployment.bundle.digest},REMIT_STATE=/state/{name}",
        "--set-secrets=" + ",".join(f"{each}={secret}:{version}" for each, (secret, version) in secrets.items()),
        # An instance is killed ten seconds after SIGTERM.
        "--args=--bind=0.0.0.0,--own-folder,--grace=8",
        "--startup-probe=" + _PROBE.format("ready", 5, 36),
        "--liveness-probe=" + _PROBE.format("live", 30, 3),
    ]
    logs = f"gcloud run services logs read {name} {region} {here[0]}"
    stop = f"gcloud run services delete {name} {region} {here[0]}"
    address = ["gcloud", "run", "services", "describe", name, "--format=value(status.url)", region, *here]
    steps += [
        Step("Build and deploy", ["gcloud", "run", "deploy", name, *flags, region, *here], remedy=f"See `{logs}`."),
        Step("Find its address", address, finds="address"),
    ]
    notes = [
        "The user 1000 must be able to write to the share.",
        "Each instance begins with a new key, ledger and working folder. Earlier ones stay on the share.",
        "A call that is waiting for approval when its instance is replaced does not run.",
        "A caller needs roles/run.invoker, and its identity token in X-Serverless-Authorization.",
    ]
    where = {each: f"Secret Manager: {secret}:{version}" for each, (secret, version) in secrets.items()}
    return Plan(steps, where, f"{options.nfs.rstrip('/')}/{name}, and {DATABASE}", "<address>", notes, [logs, stop])


def _check(deployment: Deployment) -> None:
    """Refuse whatever needs one folder to last from one instance to the next."""
    if not deployment.options.nfs:
        raise RemitError(
            "The ledger would be lost: Cloud Run's disk is memory, and a Cloud Storage mount cannot hold SQLite",
            "Pass --nfs HOST:/SHARE, such as a Filestore share, with --project, --region and --subnet.",
        )
    for each in (each for each in deployment.contents.agents if each.memory):
        raise RemitError(f"The `memory` of {each.name} would be lost whenever Cloud Run replaces it", _ELSEWHERE)
    grant = deployment.contents.project.texts.get(projects.from_project(projects.GRANT))
    if grant and any(each.day < math.inf for each in parse_terms(grant).budgets.values()):
        raise RemitError("The Grant's budget for a day would begin again with each Cloud Run instance", _ELSEWHERE)


def _secret(variable: str, reference: str) -> tuple[str, str]:
    if not (found := _SECRET.fullmatch(reference)):
        raise UsageError(f"The reference for {variable} is not in form", "Write it as SECRET or SECRET:VERSION.")
    return found[1], found[2] or "latest"
