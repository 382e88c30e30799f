"""Turns a Grant into the live section of an OpenShell policy, which is never wider than the Grant.

Only a host that an `allow` rule names is opened. OpenShell has no order of rules and cannot ask anyone, so a Grant
whose meaning for those hosts rests on either is refused.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from remit.authority.terms import Rule, Terms, parse_terms
from remit.core import limits
from remit.core.decisions import Mode
from remit.core.effects import NETWORK_KINDS, Kind, Place
from remit.core.errors import RemitError
from remit.sandbox.openshell import policies
from remit.sandbox.openshell.hosts import Hosts, obstacle, overlap, parse
from remit.sandbox.openshell.stubs import schema

_VERBS = {"hold": "holds", "deny": "denies"}


class InexpressibleError(RemitError):
    """Each of `problems` names a rule, and what to change."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__("OpenShell cannot enforce this Grant", " ".join(f"{each}." for each in problems))
        self.problems = tuple(problems)


@dataclass(frozen=True, slots=True)
class Compiled:
    """`notes` say what the Grant allows that stays shut. `section` is a snapshot of only the network policies."""

    digest: str
    text: str
    rules: tuple[str, ...]
    notes: tuple[str, ...]
    section: str


class _ShutError(ValueError):
    """The Grant stops all of these hosts, so leaving them out is exact."""


def compile_grant(terms: str, binaries: Sequence[str]) -> Compiled:
    """`binaries` are the programs inside that may connect, with whatever they start."""
    parsed, opened, problems, notes = parse_terms(terms), dict[Hosts, bool](), list[str](), list[str]()
    if parsed.mode is not Mode.BLOCK:
        problems.append(f'Its mode is `{parsed.mode}`, but OpenShell always blocks: set mode = "block"')
    for rule in filter(_allows_connections, parsed.rules):
        if rule.targets is None or not all(map(_names_something, rule.targets)):
            notes.append(f"`{rule.id}` allows any host, but OpenShell opens only those that a rule names.")
        for target in _targets_of(rule):
            try:
                hosts = parse(target)
                opened[hosts] = _may_send(parsed, hosts, rule.effects or (), has_port=":" in target)
            except _ShutError as error:
                notes.append(f"`{rule.id}`: {target} {error}.")
            except ValueError as error:
                problems.append(f"In the rule `{rule.id}`, {target!r} {error}")
    if opened and parsed.intent == "required":
        problems.append('It needs an Intent for each task, but a policy stands for all: set intent = "optional"')
    if problems:
        raise InexpressibleError(problems)
    return _compiled(opened, binaries, notes)


def compile_hosts(terms: str, binaries: Sequence[str], targets: Iterable[str]) -> Compiled:
    """Open these hosts, as far as the Grant allows each. `notes` are the ones that stay shut."""
    compile_grant(terms, binaries)
    parsed, opened, shut = parse_terms(terms), dict[Hosts, bool](), list[str]()
    for target in filter(_names_something, dict.fromkeys(targets)):
        try:
            hosts = parse(target)
            opened[hosts] = _may_send(parsed, hosts, (), has_port=False)
        except ValueError:
            shut.append(target)
    return _compiled(opened, binaries, shut)


def no_network() -> Compiled:
    return _compiled({}, (), ())


def _allows_connections(rule: Rule) -> bool:
    """A rule for a risk allows only what the gate has seen to have that risk."""
    is_about_hosts = NETWORK_KINDS & (rule.effects or frozenset()) and Place.INTERNET in (rule.places or Place)
    return rule.verdict == "allow" and rule.risks is None and bool(is_about_hosts)


def _names_something(target: str) -> bool:
    return bool(target.strip("*"))


def _targets_of(rule: Rule) -> Iterator[str]:
    """A rule that is about other effects too may also list paths, commands and typed values."""
    is_mixed = bool((rule.effects or frozenset()) - NETWORK_KINDS)
    for target in filter(_names_something, rule.targets or ()):
        if not is_mixed or re.fullmatch(r"[\w*?-]+(?:\.[\w*?-]+)+(?::\d+|/\d+)?", target):
            yield target


def _may_send(terms: Terms, hosts: Hosts, named: Iterable[Kind], *, has_port: bool) -> bool:
    """Whether data may be sent to the hosts as well. Raise `ValueError` if they cannot be opened at all."""
    asking, sending = (obstacle(terms, kind, hosts.pattern) for kind in (Kind.REQUEST, Kind.SEND))
    for stop in (asking, sending if Kind.SEND in named else None):
        if stop and not stop.is_whole:
            raise ValueError(
                f"takes in hosts that the rule `{stop.rule}` {_VERBS[stop.verdict]}, and OpenShell has no "
                "exceptions: list the allowed hosts one by one"
            )
    if asking is None:
        return sending is None
    if sending is None:
        raise ValueError("may be sent to but not fetched from, and a connection does both: allow network.request too")
    if has_port and asking.rule == "default":
        raise ValueError(f"names a port, but the gate judges the host alone: list {hosts.pattern} as well")
    raise _ShutError(f"stays shut, since the rule `{asking.rule}` {_VERBS[asking.verdict]} it")


def _compiled(opened: dict[Hosts, bool], binaries: Sequence[str], notes: Sequence[str]) -> Compiled:
    programs = [schema.NetworkBinary(path=path) for path in _checked(binaries, are_needed=bool(opened))]
    if len(opened) > limits.OPENSHELL_HOSTS:
        raise InexpressibleError([f"It names over {limits.OPENSHELL_HOSTS} hosts: use wildcards"])
    ports: dict[str, set[int]] = {}
    for hosts in opened:
        ports.setdefault(hosts.pattern, set()).update(hosts.ports)
    policy, read_only = policies.Policy(), [hosts for hosts, may_send in opened.items() if not may_send]
    for number, hosts in enumerate(sorted({Hosts(each, tuple(sorted(ports[each]))) for each in ports}), 1):
        near = [each.pattern for each in read_only if {*each.ports} & {*hosts.ports}]
        # A connection that any endpoint inspects is inspected, and then only an HTTP rule lets a request through.
        is_inspected = any(overlap(each, hosts.pattern) for each in near)
        traffic = "GET, HEAD and OPTIONS" if hosts.pattern in near else "any HTTP" if is_inspected else "any traffic"
        endpoint = schema.NetworkEndpoint(host=hosts.selector, ports=hosts.ports)
        endpoint.MergeFrom(policies.TRAFFIC[traffic])
        name = f"remit_{number:03}"
        policy.network_policies[name].CopyFrom(
            schema.NetworkPolicyRule(name=name, endpoints=[endpoint], binaries=programs)
        )
    if policy.ByteSize() > limits.OPENSHELL_POLICY_BYTES:
        raise InexpressibleError(["Its policy is too large for a gateway: name fewer hosts or binaries"])
    rules, text = policies.described(policy), policies.as_yaml(policy)
    policy.version = 1
    return Compiled(policies.digest_of_rules(rules), text, rules, tuple(notes), policies.snapshot_of(policy))


def _checked(binaries: Sequence[str], *, are_needed: bool) -> list[str]:
    if isinstance(binaries, str) or (are_needed and not binaries):
        raise RemitError("OpenShell opens a host only to named programs", "List some, such as /usr/bin/curl, or /**.")
    for path in binaries:
        is_plain = path.isprintable() and len(path) <= limits.PATH_CHARS and os.path.normpath(path) == path
        if not is_plain or not re.match(r"/[^/]", path):
            raise RemitError(f"{path!r} is not a program's full path", "Write it like /usr/bin/curl, or /usr/bin/*.")
    return sorted(set(binaries))
