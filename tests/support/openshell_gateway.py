"""A stand-in for an OpenShell gateway and its sandboxes, on the `openshell` package's own stubs.

It keeps the gateway's rules for policies, revisions and commands. It contains nothing: a command runs on this machine,
with a folder of its own as HOME and TMPDIR.

Add a name to `faults` to have it happen once, or to `lasting` to have it happen until it is taken out:

    lose_reply     UpdateConfig stores the policy, and the reply is lost
    lose_request   UpdateConfig stores nothing, and looks the same to the caller
    fail_load      the next revision fails to load
    never_load     the next revision stays pending
    widen          the next revision is stored with one more rule
    churn          the sandbox's resource version moves just before UpdateConfig
    replace        the sandbox is replaced by another of its name just before UpdateConfig
    fail_read      GetSandboxConfig fails
    down           every call is unavailable
    refuse_caller  every call but Health is unauthenticated
    lose_create    CreateSandbox makes the sandbox, and the reply is lost
    fail_start     the next sandbox ends in the phase `error`
    fail_delete    DeleteSandbox fails
"""

import contextlib
import hashlib
import json
import shutil
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from openshell._proto import openshell_pb2 as api
from openshell._proto import openshell_pb2_grpc as service
from openshell._proto import sandbox_pb2 as schema

from tests.support import openshell_rules as rules
from tests.support.openshell_commands import Commands

Code = grpc.StatusCode


def usual_policy():
    return schema.SandboxPolicy(
        version=1,
        filesystem={"include_workdir": True, "read_only": ["/usr", "/etc"], "read_write": ["/sandbox", "/tmp"]},
        landlock={"compatibility": "best_effort"},
        process={"run_as_user": "sandbox", "run_as_group": "sandbox"},
    )


def rule_for(host):
    return schema.NetworkPolicyRule(name="added", endpoints=[{"host": host, "port": 443}], binaries=[{"path": "/**"}])


class Box:
    """`provided` are rules that a provider adds, and `settings` the gateway's for this sandbox."""

    def __init__(self, name, spec, labels, folder):
        metadata = {"id": str(uuid.uuid4()), "name": name, "labels": labels, "resource_version": 1}
        self.sandbox = api.Sandbox(metadata=metadata, spec=spec, status={"phase": api.SANDBOX_PHASE_PROVISIONING})
        self.revisions, self.provided, self.settings, self.due = [], {}, {}, None
        self.commands = Commands(Path(tempfile.mkdtemp(dir=folder)))

    @property
    def policy(self):
        return self.revisions[-1].policy

    def store(self, policy, provenance, outcome, seconds):
        for earlier in (each for each in self.revisions if each.status == api.POLICY_STATUS_PENDING):
            earlier.status = api.POLICY_STATUS_SUPERSEDED
        digest = hashlib.sha256(policy.SerializeToString(deterministic=True)).hexdigest()
        revision = api.SandboxPolicyRevision(version=len(self.revisions) + 1, policy=policy, provenance=provenance)
        revision.policy_hash, revision.status = digest, api.POLICY_STATUS_PENDING
        self.revisions.append(revision)
        self.sandbox.metadata.resource_version += 1
        self.due = outcome and (time.monotonic() + seconds, outcome)

    def catch_up(self):
        """What the sandbox's supervisor would have reported by now."""
        if self.due and time.monotonic() >= self.due[0]:
            latest, status = self.revisions[-1], self.sandbox.status
            latest.status, self.due = self.due[1], None
            if status.phase == api.SANDBOX_PHASE_PROVISIONING:
                status.phase = api.SANDBOX_PHASE_READY
            if latest.status == api.POLICY_STATUS_FAILED:
                latest.load_error = "the policy engine rejected it"
                return
            for earlier in (each for each in self.revisions[:-1] if each.status == api.POLICY_STATUS_LOADED):
                earlier.status = api.POLICY_STATUS_SUPERSEDED
            status.current_policy_version = latest.version
            self.sandbox.metadata.resource_version += 1


class OpenShellGateway(service.OpenShellServicer):
    """`calls` are the names of those received. `before_command` is called with each command's request."""

    def __init__(self, *, mtls=False, load_seconds=0.03, version="0.1.7"):
        self.mtls, self.load_seconds, self.version = mtls, load_seconds, version
        self.sandboxes, self.faults, self.lasting, self.calls, self.created = {}, set(), set(), [], []
        self.global_policy, self.before_command, self._lock = None, lambda request: None, threading.RLock()

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="openshell-"))
        self._server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.max_receive_message_length", 2**20)])
        service.add_OpenShellServicer_to_server(self, self._server)
        if self.mtls:
            port = self._server.add_secure_port("127.0.0.1:0", rules.issue_certificates(self.folder / "mtls"))
        else:
            port = self._server.add_insecure_port("127.0.0.1:0")
        self.endpoint = f"{'https' if self.mtls else 'http'}://127.0.0.1:{port}"
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
        for box in self.sandboxes.values():
            box.commands.end()
        shutil.rmtree(self.folder, ignore_errors=True)

    def register(self, config, name="test", *, is_active=True):
        """Write what `openshell gateway add` does. `config` is ~/.config, or XDG_CONFIG_HOME."""
        (folder := Path(config, "openshell/gateways", name)).mkdir(parents=True, exist_ok=True)
        saved = {"name": name, "gateway_endpoint": self.endpoint, "is_remote": False, "gateway_port": 0}
        (folder / "metadata.json").write_text(json.dumps(saved | {"auth_mode": "mtls" if self.mtls else "plaintext"}))
        if self.mtls:
            shutil.copytree(self.folder / "mtls", folder / "mtls", dirs_exist_ok=True)
        if is_active:
            Path(config, "openshell/active_gateway").write_text(name)
        return folder

    def add_sandbox(self, name, policy=None):
        """It is ready, with its policy loaded. One of the same name is replaced."""
        with self._lock:
            if name in self.sandboxes:
                self.sandboxes[name].commands.end()
            box = self.sandboxes[name] = Box(name, {"policy": policy or usual_policy()}, {}, self.folder)
            box.store(box.sandbox.spec.policy, {}, api.POLICY_STATUS_LOADED, 0)
            box.catch_up()
            return box

    def tamper(self, name, host="elsewhere.example.net"):
        """Someone else opens a host, and the sandbox loads that."""
        with self._lock:
            box, policy = self.sandboxes[name], schema.SandboxPolicy()
            policy.CopyFrom(box.policy)
            policy.network_policies[f"added_{len(box.revisions)}"].CopyFrom(rule_for(host))
            box.store(policy, {}, api.POLICY_STATUS_LOADED, 0)
            box.catch_up()

    def Health(self, request, context):  # noqa: N802
        with self._call("Health", context):
            return api.HealthResponse(status=api.SERVICE_STATUS_HEALTHY, version=self.version)

    def ListSandboxes(self, request, context):  # noqa: N802
        with self._call("ListSandboxes", context, request):
            found = [box.sandbox for box in self.sandboxes.values()]
            return api.ListSandboxesResponse(sandboxes=found[: request.page_size or 100])

    def GetSandbox(self, request, context):  # noqa: N802
        with self._call("GetSandbox", context, request):
            return api.SandboxResponse(sandbox=self._box(request.name).sandbox)

    def CreateSandbox(self, request, context):  # noqa: N802
        with self._call("CreateSandbox", context, request):
            rules.check_creation(request)
            rules.require(request.name not in self.sandboxes, "sandbox already exists", Code.ALREADY_EXISTS)
            box = self.sandboxes[request.name] = Box(request.name, request.spec, dict(request.labels), self.folder)
            self.created.append(request)
            self._store(box, request.spec.policy, {})
            if self._has("fail_start"):
                box.sandbox.status.phase = api.SANDBOX_PHASE_ERROR
                box.sandbox.status.conditions.add(type="Ready", status="False", message="the image was not found")
            rules.require(not self._has("lose_create"), "connection reset", Code.UNAVAILABLE)
            return api.SandboxResponse(sandbox=box.sandbox)

    def DeleteSandbox(self, request, context):  # noqa: N802
        with self._call("DeleteSandbox", context, request):
            rules.require(not self._has("fail_delete"), "the driver did not answer", Code.INTERNAL)
            if request.allow_missing and request.name not in self.sandboxes:
                return api.DeleteSandboxResponse(outcome=api.DELETION_OUTCOME_ALREADY_ABSENT)
            self._box(request.name).commands.end()
            gone = self.sandboxes.pop(request.name).sandbox.metadata.id
            return api.DeleteSandboxResponse(outcome=api.DELETION_OUTCOME_COMPLETED, sandbox_id=gone)

    def GetSandboxConfig(self, request, context):  # noqa: N802
        with self._call("GetSandboxConfig", context, request):
            rules.require(not self._has("fail_read"), "fetch policy history failed", Code.INTERNAL)
            box = self._box(request.name)
            source = schema.POLICY_SOURCE_GLOBAL if self.global_policy else schema.POLICY_SOURCE_SANDBOX
            settings = {name: {"value": {"string_value": value}} for name, value in box.settings.items()}
            reply = schema.GetSandboxConfigResponse(
                policy=self.global_policy or box.policy, version=len(box.revisions), settings=settings
            )
            for name, rule in box.provided.items():
                reply.policy.network_policies[f"_provider_{name}"].CopyFrom(rule)
            reply.policy_source = source
            return reply

    def GetSandboxPolicyStatus(self, request, context):  # noqa: N802
        with self._call("GetSandboxPolicyStatus", context, request):
            box = self._box(request.sandbox)
            rules.require(request.version <= len(box.revisions), "no policy revision found", Code.NOT_FOUND)
            return api.GetSandboxPolicyStatusResponse(
                revision=box.revisions[request.version - 1], active_version=box.sandbox.status.current_policy_version
            )

    def UpdateConfig(self, request, context):  # noqa: N802
        with self._call("UpdateConfig", context, request):
            rules.require(not self._has("lose_request"), "connection reset", Code.UNAVAILABLE)
            if self._has("replace"):
                self.add_sandbox(request.sandbox)
            box = self._box(request.sandbox)
            box.sandbox.metadata.resource_version += self._has("churn")
            rules.require(request.HasField("policy"), "policy is required")
            rules.require(not self.global_policy, "policy is managed globally", Code.FAILED_PRECONDITION)
            rules.check_static(box.sandbox.spec.policy, request.policy)
            rules.check_policy(request.policy)
            is_current = request.expected_resource_version in (0, box.sandbox.metadata.resource_version)
            rules.require(is_current, "the sandbox was modified concurrently", Code.ABORTED)
            if (box.policy, dict(box.revisions[-1].provenance)) != (request.policy, dict(request.annotations)):
                self._store(box, request.policy, dict(request.annotations))
            rules.require(not self._has("lose_reply"), "connection reset", Code.UNAVAILABLE)
            return api.UpdateConfigResponse(version=len(box.revisions), policy_hash=box.revisions[-1].policy_hash)

    def ExecSandbox(self, request, context):  # noqa: N802
        yield from self._run("ExecSandbox", request, None, context)

    def ExecSandboxInteractive(self, inputs, context):  # noqa: N802
        yield from self._run("ExecSandboxInteractive", next(inputs).start, inputs, context)

    def _run(self, method, request, inputs, context):
        """If `before_command` returns "cut", the command starts and the stream then breaks."""
        is_cut = self.before_command(request) == "cut"
        with self._call(method, context, request):
            rules.check_command(request)
            box = self._box(request.sandbox)
            is_ready = box.sandbox.status.phase == api.SANDBOX_PHASE_READY
            rules.require(is_ready, "sandbox is not ready", Code.FAILED_PRECONDITION)
            events = box.commands.start(request, inputs)
        for event in events:
            if is_cut:
                context.abort(Code.UNAVAILABLE, "exec relay closed before the command reported an exit status")
            yield event

    @contextlib.contextmanager
    def _call(self, method, context, request=None):
        with self._lock:
            self.calls.append(method)
            try:
                rules.require(not self._has("down"), "connection refused", Code.UNAVAILABLE)
                if request is not None:
                    rules.require(not self._has("refuse_caller"), "missing authorization", Code.UNAUTHENTICATED)
                    rules.require(request.workspace_scope.workspace, "workspace_scope is required")
                    rules.require(request.workspace_scope.workspace == "default", "workspace not found", Code.NOT_FOUND)
                yield
            except rules.RefusalError as refusal:
                context.abort(*refusal.args)

    def _has(self, fault):
        is_due = fault in self.faults
        self.faults.discard(fault)
        return is_due or fault in self.lasting

    def _box(self, name):
        rules.require(name in self.sandboxes, "sandbox not found", Code.NOT_FOUND)
        self.sandboxes[name].catch_up()
        return self.sandboxes[name]

    def _store(self, box, policy, provenance):
        outcome = api.POLICY_STATUS_FAILED if self._has("fail_load") else api.POLICY_STATUS_LOADED
        box.store(policy, provenance, None if self._has("never_load") else outcome, self.load_seconds)
        if self._has("widen"):
            box.policy.network_policies["added"].CopyFrom(rule_for("elsewhere.example.net"))
