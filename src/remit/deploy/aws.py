"""AWS: one Fargate task with its state on EFS, as a CloudFormation stack."""

import ipaddress
import json
from typing import Any

from ruamel.yaml import YAML

from remit.core.data import shipped_text
from remit.core.errors import RemitError, UsageError
from remit.deploy.deployment import READY, Deployment
from remit.deploy.steps import CONTEXT, Plan, Step

_STACK = "stack.json"
_PRIVATE = tuple(map(ipaddress.IPv4Network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")))


def plan(deployment: Deployment) -> Plan:
    options, name = deployment.options, deployment.name
    _check(deployment)
    options.require("aws", region="where it runs", subnet="its id")
    region, image = f"--region={options.region}", f"<repository>:{deployment.tag}"

    def aws(*words: str) -> list[str]:
        return ["aws", *words, region]

    def asking(query: str, *words: str) -> list[str]:
        return aws(*words, f"--query={query}", "--output=text")

    steps, where = list[Step](), dict[str, str]()
    for variable in deployment.needs.secrets:
        reference = deployment.reference(variable)
        if reference.startswith("ssm:") or reference.split(":")[2:3] == ["ssm"]:
            reference, store = reference.removeprefix("ssm:"), "Parameter Store"
            # Without --with-decryption, a SecureString's value stays in AWS.
            argv = asking("Parameter.ARN", "ssm", "get-parameter", f"--name={reference}")
            making = f"aws ssm put-parameter --type=SecureString --name={reference} --value=file:///dev/stdin"
        else:
            store = "Secrets Manager"
            argv = asking("ARN", "secretsmanager", "describe-secret", f"--secret-id={reference}")
            making = f"aws secretsmanager create-secret --name={reference} --secret-string=file:///dev/stdin"
        remedy = f"If it is missing, give its value to `{making} {region}`."
        steps.append(Step(f"Find the secret for {variable}", argv, finds=variable, remedy=remedy))
        where[variable] = f"{store}: {reference}"
    values = {
        "Name": name,
        "Image": image,
        "Bundle": deployment.bundle.digest,
        "Vpc": "<vpc>",
        "Subnet": options.subnet,
    }
    values |= {"Callers": options.allow or "<range>", "PublicIp": "ENABLED" if options.public_ip else "DISABLED"}
    values |= {f"Secret{at}": f"<{variable}>" for at, variable in enumerate(where)}
    seeing = ("ecr", "describe-repositories", f"--repository-names={name}")
    stack = (f"--stack-name={name}", f"--template-file={_STACK}", "--capabilities=CAPABILITY_IAM")
    overrides = (
        "--no-fail-on-empty-changeset",
        "--parameter-overrides",
        *(f"{key}={each}" for key, each in values.items()),
    )
    subnet = asking("Subnets[0].VpcId", "ec2", "describe-subnets", f"--subnet-ids={options.subnet}")
    logs = f"aws logs tail /remit/{name} --follow {region}"
    stop = f"aws cloudformation delete-stack --stack-name={name} {region}"
    steps += [
        Step("Find the subnet's VPC", subnet, finds="vpc"),
        Step(
            "Find its addresses", asking("Vpcs[0].CidrBlock", "ec2", "describe-vpcs", "--vpc-ids=<vpc>"), finds="range"
        ),
        Step("Make a repository", aws("ecr", "create-repository", f"--repository-name={name}"), unless=aws(*seeing)),
        Step("Find its address", asking("repositories[0].repositoryUri", *seeing), finds="repository"),
        Step("Build the image", ["docker", "build", "--platform=linux/amd64", f"--tag={image}", CONTEXT]),
        Step(
            "Find the registry",
            asking("authorizationData[0].proxyEndpoint", "ecr", "get-authorization-token"),
            finds="registry",
        ),
        Step("Get a password for it", aws("ecr", "get-login-password"), finds="password"),
        Step(
            "Log in with that",
            ["docker", "login", "--username=AWS", "--password-stdin", "<registry>"],
            stdin="password",
        ),
        Step("Push the image", ["docker", "push", image]),
        Step(
            "Make a log group, which outlives a failed stack",
            aws("logs", "create-log-group", f"--log-group-name=/remit/{name}"),
            unless=aws("logs", "describe-log-streams", f"--log-group-name=/remit/{name}", "--max-items=1"),
        ),
        Step("Deploy the stack", aws("cloudformation", "deploy", *stack, *overrides), remedy=f"See `{logs}`."),
    ]
    notes = [
        "The stack has an ECS cluster and service, an EFS file system, a role, security groups and a private DNS name.",
        f"Only {options.allow or 'the VPC'} can reach it, with no TLS. It is down while a new task replaces the old.",
    ]
    notes += ["The subnet needs a NAT gateway, or else pass --public-ip."] * (not options.public_ip)
    state, files = "an EFS file system, which is kept if the stack is deleted", {_STACK: _template(list(where))}
    return Plan(steps, where, state, f"http://agent.{name}.internal:8080", notes, [logs, stop], files)


def _check(deployment: Deployment) -> None:
    if tools := deployment.needs.sandboxed:
        raise RemitError(
            f"Fargate allows no user namespaces, so the sandbox of {', '.join(tools[:6])} cannot start there",
            f"Give {deployment.agent} only HTTP tools, by its rules or by [tools] builtin = []. "
            "Or use `remit deploy local` on an EC2 instance.",
        )
    if deployment.options.allow:
        try:
            callers = ipaddress.IPv4Network(deployment.options.allow)
        except ValueError:
            raise UsageError("--allow takes a range of addresses, such as 10.0.0.0/16") from None
        if callers.with_prefixlen != deployment.options.allow or not any(map(callers.subnet_of, _PRIVATE)):
            remedy = "Give one such as 10.0.0.0/16. For the internet, put a load balancer with TLS in front."
            raise UsageError(f"{deployment.options.allow} is not a private range", remedy)


def _template(variables: list[str]) -> str:
    stack: dict[str, Any] = YAML(typ="safe").load(shipped_text("remit.deploy", "stack.yaml"))
    keys = {f"Secret{at}": variable for at, variable in enumerate(variables)}
    stack["Parameters"] |= {key: {"Type": "String", "Description": f"The ARN of {each}"} for key, each in keys.items()}
    [container] = stack["Resources"]["Task"]["Properties"]["ContainerDefinitions"]
    container["Secrets"] = [{"Name": each, "ValueFrom": {"Ref": key}} for key, each in keys.items()]
    container["HealthCheck"]["Command"] = ["CMD", "python3", "-I", "-c", READY % "live"]
    [policy] = stack["Resources"]["Starter"]["Properties"]["Policies"]
    policy["PolicyDocument"]["Statement"][0]["Resource"] = [{"Ref": key} for key in keys]
    return json.dumps(stack, indent=2)
