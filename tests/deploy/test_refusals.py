import pytest

from remit.core.errors import RemitError, UsageError
from remit.deploy import aws, cloudrun, local
from remit.deploy.starting import check_disk

PLACES = {
    "local": {},
    "cloudrun": {"project": "my-project", "region": "europe-west1", "subnet": "default", "nfs": "10.0.0.2:/share"},
    "aws": {"region": "eu-west-1", "subnet": "subnet-0abc"},
}


def plan(shop, target, **options):
    made = shop.prepare(target, **PLACES[target] | options)
    made.check()
    return {"local": local, "cloudrun": cloudrun, "aws": aws}[target].plan(made)


@pytest.mark.parametrize("sandbox", ['tier = "gvisor"', 'tier = "none"', 'tier = "docker"\ndocker.image = "debian"'])
def test_a_tier_that_no_container_has_matters_only_to_sandboxed_tools(shop, sandbox):
    shop.hosted(f"[sandbox]\n{sandbox}")
    for target in PLACES:
        with pytest.raises(RemitError, match='tier = "bubblewrap"'):
            plan(shop, target)
    shop.only_http(f"[sandbox]\n{sandbox}")
    assert all(plan(shop, target).steps for target in PLACES)


def test_an_agents_own_tier_and_executor_count(shop):
    shop.write("agents/assistant.symbi", 'agent assistant { with sandbox = "Tier3" { } }')
    with pytest.raises(RemitError, match="tier3, which cannot start"):
        plan(shop, "local")
    shop.write("agents/assistant.symbi", 'metadata { executor = "claude_code" }\nagent assistant { }')
    with pytest.raises(RemitError, match="external executor"):
        plan(shop, "local")


def test_dockers_filters_come_off_only_for_a_sandbox(shop):
    def words():
        return " ".join(word for step in plan(shop, "local").steps for word in step.argv)

    shop.hosted('[sandbox]\ntier = "tier1"')
    assert "seccomp=unconfined" in words()
    assert not [each for each in ("--privileged", "docker.sock", "--cap-add") if each in words()]
    with pytest.raises(RemitError, match="Fargate allows no user namespaces, so the sandbox of read_file"):
        plan(shop, "aws")
    shop.only_http()
    assert "unconfined" not in words()


def test_a_model_on_this_machine_is_refused(shop):
    shop.hosted(model='provider = "ollama"\nmodel = "qwen3"')
    with pytest.raises(RemitError, match=r"http://host\.docker\.internal:11434"):
        plan(shop, "local")
    shop.hosted('[data]\nconfidential_tools = ["pay"]\n[models.local]\nprovider = "ollama"\nmodel = "qwen3"')
    with pytest.raises(RemitError, match="ollama/qwen3 is at"):
        plan(shop, "cloudrun")
    shop.hosted(model='provider = "ollama"\nmodel = "qwen3"\nbase_url = "http://host.docker.internal:11434/v1"')
    assert any("--add-host=host.docker.internal:host-gateway" in step.argv for step in plan(shop, "local").steps)
    with pytest.raises(RemitError, match="the container cannot reach"):
        plan(shop, "cloudrun")


def test_cloud_run_is_refused_whatever_it_would_lose(shop):
    with pytest.raises(RemitError, match=r"ledger would be lost.*--nfs"):
        plan(shop, "cloudrun", nfs="")
    assert {"REMIT_DATABASE_URL", "REMIT_MASTER_KEY"} < plan(shop, "cloudrun").secrets.keys()
    shop.write(".remit/grant.toml", "[budgets.default]\nday = 100\n")
    with pytest.raises(RemitError, match="budget for a day"):
        plan(shop, "cloudrun")
    shop.write("agents/assistant.symbi", "agent assistant { }\nmemory notes { }")
    with pytest.raises(RemitError, match="`memory` of assistant would be lost"):
        plan(shop, "cloudrun")


@pytest.mark.parametrize(("kind", "says"), [("fuse.gcsfuse", "damaged"), ("tmpfs", "lost"), (None, "lost")])
def test_the_entry_point_refuses_a_disk_that_cannot_keep_a_ledger(kind, says, tmp_path):
    root = "overlay / overlay rw 0 0\n"
    check_disk(tmp_path / "home", f"{root}server:/ {tmp_path} nfs4 rw 0 0\n", is_image=True)
    check_disk(tmp_path / "home", root, is_image=False)
    with pytest.raises(RemitError, match=f"would be {says}"):
        check_disk(tmp_path / "home", root + f"it {tmp_path} {kind} rw 0 0\n" * bool(kind), is_image=True)


@pytest.mark.parametrize(
    ("target", "options", "says"),
    [
        ("local", {"name": "--rm"}, "--name takes"),
        ("local", {"package": ["curl; id"]}, "--package takes"),
        ("local", {"package": ["curl"] * 65}, "more than 64"),
        ("local", {"base_image": "a\nRUN id"}, "--base-image takes"),
        ("local", {"publish": "70000"}, "--publish takes"),
        ("local", {"extra": ["nothing"]}, "no extra"),
        ("local", {"nfs": "a:/b"}, "is not for local"),
        ("local", {"secret": ["A_TOKEN=hunter"]}, "never takes the value"),
        ("cloudrun", {"nfs": "a:/b,type=in-memory"}, "--nfs takes"),
        ("cloudrun", {"secret": ["A_TOKEN=a/hunter"]}, "not in form"),
        ("cloudrun", {"region": "", "project": ""}, "needs --project .*, --region"),
        ("aws", {"allow": "0.0.0.0/0"}, "not a private range"),
    ],
)
def test_wrong_usage(shop, target, options, says):
    shop.only_http()
    with pytest.raises(UsageError, match=says) as raised:
        plan(shop, target, **options)
    assert "hunter" not in str(raised.value)


def test_a_secret_cannot_pass_as_a_setting(shop):
    with pytest.raises(RemitError, match="with --secret SHOP_TOKEN"):
        shop.prepare(env=["SHOP_TOKEN=hunter"])


def test_the_place_can_come_from_variables(shop, monkeypatch):
    shop.only_http()
    monkeypatch.setenv("REMIT_DEPLOY_REGION", "us-east-2")
    assert "--region=us-east-2" in plan(shop, "aws", region="").steps[0].argv
    assert "--region=eu-west-1" in plan(shop, "aws").steps[0].argv
    assert plan(shop, "local").steps
