import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from remit.fleet.control.settings import read_settings
from tests.deploy.stand_ins import PARAMETER, REGISTRY, SECRET, Aws, Recorder

TOKEN, KEY = "the-admin-key-of-this-test", "the-model-key"
CLOUD_RUN = ["--project=my-project", "--region=europe-west1", "--subnet=default", "--nfs=10.0.0.2:/share"]


def offline(shop, *argv, **variables):
    """Run a real program with no network, and no socket of this machine."""
    hidden = ["bwrap", "--unshare-net", "--dev-bind", "/", "/", "--tmpfs", "/run", "--"]
    variables |= {"HOME": str(shop.user.home), "PATH": f"{Path(argv[0]).parent}:{os.defpath}"}
    return subprocess.run([*hidden, *argv], env=variables, cwd=shop.root, input="x", capture_output=True, text=True)


def assert_docker_takes(shop, calls):
    if not (docker := shutil.which("docker")):
        pytest.skip("needs the docker client")
    (shop.root / "bundle").mkdir()
    (shop.root / "bundle/Dockerfile").write_text("FROM scratch\n")
    for call in calls:
        said = offline(shop, docker, *call["argv"], DOCKER_HOST=f"unix://{shop.root}/none", DOCKER_BUILDKIT="0").stderr
        # It has read every flag by the time that it looks for an engine or a registry.
        assert f"{shop.root}/none" in said or f"https://{REGISTRY}/v2/" in said, said


def test_local_replaces_its_own_container_and_passes_secrets_by_name(shop, contained):
    docker = Recorder(shop.user, "docker", {"ps": (0, "c0ffee")})
    shop.write(".env", f"ANTHROPIC_API_KEY={KEY}\nUNUSED_TOKEN=stays-here\n")
    assert "REMIT_API_TOKEN: the API's admin key (not set)" in shop.user.remit("deploy", "local", "--plan").stdout
    assert "not set: REMIT_API_TOKEN" in shop.user.remit("deploy", "local", "--yes", status=1).stderr
    shop.user.environment["REMIT_API_TOKEN"] = TOKEN
    assert "Pass --yes" in shop.user.remit("deploy", "local", status=1).stderr
    assert not docker.calls

    done = shop.user.remit("deploy", "local", "--yes", "--json", "--publish", 9090)
    report, calls = json.loads(done.stdout), docker.calls
    assert (report["deployed"], report["address"]) == (True, "http://127.0.0.1:9090")
    shown = [[word.replace("<earlier>", "c0ffee") for word in step["argv"][1:]] for step in report["steps"]]
    assert [call["argv"] for call in calls] == shown
    build, _, _, _, _, run, _ = calls
    assert build["has_bundle"]
    assert "ANTHROPIC_API_KEY" not in build["variables"]
    assert {
        "--env=ANTHROPIC_API_KEY",
        "--publish=127.0.0.1:9090:8080",
        "--volume=remit-project-assistant:/state",
    } < set(run["argv"])
    assert (run["variables"]["ANTHROPIC_API_KEY"], run["variables"].get("UNUSED_TOKEN")) == (KEY, None)
    assert not [each for each in (TOKEN, KEY) if each in done.stdout + done.stderr + str(shown)]
    assert_docker_takes(shop, calls)


def test_a_failed_check_leaves_the_earlier_container_running(shop):
    docker = Recorder(shop.user, "docker", {"run --rm": (1, "bubblewrap could not start")})
    shop.user.environment |= {"REMIT_API_TOKEN": TOKEN, "ANTHROPIC_API_KEY": KEY}
    said = shop.user.remit("deploy", "local", "--yes", status=1).stderr
    assert "bubblewrap could not start" in said
    assert "Nothing that was running has been changed" in said
    assert [call["argv"][0] for call in docker.calls] == ["build", "run"]


def test_gcloud_takes_every_command(shop, real):
    program, answers = (
        real("gcloud"),
        {"iam service-accounts describe": (1, ""), "run services": (0, "https://it.run.app")},
    )
    gcloud = Recorder(shop.user, "gcloud", answers)
    report = shop.user.json("deploy", "cloudrun", "--yes", "--secret=ANTHROPIC_API_KEY=claude:3", *CLOUD_RUN)
    assert report["address"] == "https://it.run.app"
    kinds = {tuple(call["argv"][: 2 + (call["argv"][0] == "iam")]): call["argv"] for call in gcloud.calls}
    assert len(kinds) == 6
    assert {"--no-allow-unauthenticated", "--execution-environment=gen2"} < set(deploying := kinds["run", "deploy"])
    assert ",ANTHROPIC_API_KEY=claude:3," in " ".join(deploying)
    (shop.root / "bundle").mkdir()
    quiet = {"CLOUDSDK_CORE_CHECK_GCE_METADATA": "false", "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true"}
    quiet["CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK"] = "true"
    # It asks for an account only once it has accepted the flags.
    for words in kinds.values():
        assert "do not currently have an active account" in offline(shop, program, *words, **quiet).stderr, words
    assert "unrecognized arguments" in offline(shop, program, *deploying, "--made-up", **quiet).stderr


def test_the_aws_cli_deploys_a_sound_stack(shop, real, tmp_path):
    shop.only_http()
    linter, name = real("cfn-lint", "cfn-lint"), "remit-project-assistant"
    shop.user.environment["PATH"] += f":{real('aws').parent}"
    docker = Recorder(shop.user, "docker")
    words = [
        "deploy",
        "aws",
        "--yes",
        "--region=eu-west-1",
        "--subnet=subnet-0abc",
        "--secret=ANTHROPIC_API_KEY=ssm:/claude",
    ]
    with Aws(["/claude", f"{name}-toolclad-secret-tickets"]) as aws:
        shop.user.environment |= aws.variables
        assert f"create-secret --name={name}-remit-api-token" in shop.user.remit(*words, status=1).stderr
        assert list(aws.heard) == ["DescribeSecret"]
        aws.secrets.append(f"{name}-remit-api-token")
        done = shop.user.remit(*words)
    assert "registry-password" not in done.stdout + done.stderr
    assert not aws.heard["GetParameter"].get("WithDecryption")
    assert aws.heard["CreateLogGroup"] == {"logGroupName": f"/remit/{name}"}
    _, login, push = docker.calls
    assert (login["stdin"], login["argv"][-1]) == ("registry-password", f"https://{REGISTRY}")

    change = aws.heard["CreateChangeSet"]
    given = {
        value: change[key.replace("Key", "Value")] for key, value in change.items() if key.endswith("ParameterKey")
    }
    stack = json.loads(change["TemplateBody"])
    assert given.keys() == stack["Parameters"].keys()
    assert (given["Image"], given["Vpc"], given["Callers"]) == (push["argv"][1], "vpc-0def", "10.9.0.0/16")
    [container] = stack["Resources"]["Task"]["Properties"]["ContainerDefinitions"]
    assert {each["Name"]: given[each["ValueFrom"]["Ref"]] for each in container["Secrets"]} == {
        "REMIT_API_TOKEN": SECRET.format(f"{name}-remit-api-token"),
        "ANTHROPIC_API_KEY": PARAMETER.format("/claude"),
        "TOOLCLAD_SECRET_TICKETS": SECRET.format(f"{name}-toolclad-secret-tickets"),
    }
    assert stack["Resources"]["State"]["DeletionPolicy"] == "Retain"
    assert stack["Resources"]["Service"]["Properties"]["DeploymentConfiguration"]["MaximumPercent"] == 100
    (tmp_path / "stack.json").write_text(change["TemplateBody"])
    linted = offline(shop, linter, "--template", tmp_path / "stack.json")
    assert linted.returncode == 0, linted.stdout + linted.stderr
    assert_docker_takes(shop, docker.calls)


@pytest.mark.parametrize("whose", ["remit's", "a new project's"])
def test_compose_reads_the_file(shop, real, whose):
    source = Path(__file__).parents[2]
    file = source / "compose.yaml" if whose == "remit's" else shop.root / "docker-compose.yml"
    variables = {"REMIT_SOURCE": str(source), "REMIT_PROJECT": str(shop.root), "REMIT_API_TOKEN": TOKEN}
    done = offline(shop, real("docker-compose"), "--file", file, "config", "--format=json", **variables)
    assert done.returncode == 0, done.stderr
    service = json.loads(done.stdout)["services"]["remit"]
    assert Path(service["build"]["context"], service["build"]["dockerfile"]) == source / "Dockerfile"
    assert {each["target"]: each["source"] for each in service["volumes"]} == {
        "/project": str(shop.root),
        "/state": "state",
    }
    assert {each["host_ip"] for each in service["ports"]} == {"127.0.0.1"}


def test_the_fleets_compose_file_gives_settings_that_production_accepts(shop, real):
    given = {
        "URL": "https://fleet.example",
        "OIDC_ISSUER": "https://id.example",
        "OIDC_CLIENT_ID": "fleet",
        "SIGNING_KEYS": bytes(range(32)).hex(),
    }
    variables = {f"REMIT_FLEET_{name}": value for name, value in given.items()} | {"POSTGRES_PASSWORD": "for-tests"}
    done = offline(
        shop,
        real("docker-compose"),
        "--file",
        Path(__file__).parents[2] / "compose.fleet.yaml",
        "config",
        "--format=json",
        **variables,
    )
    services = json.loads(done.stdout)["services"]
    assert read_settings(services["api"]["environment"]) == read_settings(services["worker"]["environment"])
    assert [each["host_ip"] for service in services.values() for each in service.get("ports", ())] == ["127.0.0.1"]
