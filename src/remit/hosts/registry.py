"""The hosts that remit can guard."""

from remit.core.errors import UsageError
from remit.hosts.claude_code import ClaudeCode
from remit.hosts.codebuddy import CodeBuddy, WorkBuddy
from remit.hosts.codex import Codex
from remit.hosts.gemini_cli import GeminiCli
from remit.hosts.hermes import Hermes
from remit.hosts.host import Host
from remit.hosts.openclaw import OpenClaw

HOSTS: dict[str, Host] = {
    host.name: host for host in (ClaudeCode(), GeminiCli(), Codex(), Hermes(), OpenClaw(), CodeBuddy(), WorkBuddy())
}


def host_named(name: str) -> Host:
    found = next((host for host in HOSTS.values() if name.lower() in (host.name, host.program)), None)
    if found is None:
        raise UsageError(f"remit cannot guard {name!r}", f"The hosts it knows are: {', '.join(HOSTS)}.")
    return found
