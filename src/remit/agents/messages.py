"""Messages between agents. Each is signed, checked by its recipient, held to the run's protocol, and recorded."""

import re
from typing import Literal

import msgspec
from msgspec import Struct

from remit.agents.identity.credentials import Identities, is_signed_by
from remit.agents.run import Actor, Run
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.labels import Label
from remit.core.signing import Domain, Signer, is_signed


class Message(Struct, frozen=True):
    """`step` is its label in the run's protocol. `number` counts the run's messages, so none can be played again."""

    format: Literal["remit-message/1"]
    run: str
    number: int
    sender: str
    recipient: str
    step: str | None
    label: Label
    content: str


class Sealed(Struct, frozen=True):
    """With a `credential`, the signature is by that AgentPin identity's key. Otherwise it is by this machine's."""

    body: bytes
    signature: str
    credential: str | None = None


def seal(run: Run, sender: Actor, message: Message) -> Sealed:
    body, runtime = msgspec.json.encode(message), run.runtime
    if not runtime.settings.agentpin.domain:
        return Sealed(body, Signer.load(runtime.home.signing_key).sign(Domain.MESSAGE, body))
    identities = Identities(runtime.home, runtime.project.root, runtime.settings.agentpin)
    credential = identities.credential(
        sender.name, sender.definition.agent.capabilities, runtime.settings.agentpin.domain
    )
    return Sealed(body, identities.sign(body), credential)


def unseal(run: Run, recipient: str, number: int, sealed: Sealed) -> Message:
    """Return the message, if it is this one of this run, is for this agent, and is signed by its sender."""
    runtime, settings = run.runtime, run.runtime.settings.agentpin
    try:
        message = msgspec.json.decode(sealed.body, type=Message)
    except ValueError:
        raise RemitError("A message between agents is damaged") from None
    if settings.domain:
        identity = Identities(runtime.home, runtime.project.root, settings).verify(
            sealed.credential or "", settings.domain
        )
        is_senders = (identity.domain, identity.name) == (settings.domain.lower(), message.sender)
        is_sound = is_senders and is_signed_by(identity, sealed.body, sealed.signature)
    else:
        is_sound = is_signed(
            Signer.load(runtime.home.signing_key).public_key, Domain.MESSAGE, sealed.body, sealed.signature
        )
    if not is_sound or (message.run, message.number, message.recipient) != (run.id, number, recipient):
        raise RemitError(f"A message for {recipient} was not signed by its sender, or is not the one that was due")
    return message


def send(run: Run, sender: Actor, recipient: Actor, content: str, step: str | None = None) -> str:
    """Return the content as the recipient gets it. Its labels go with it, and it vouches for nothing."""
    if len(content) > limits.MESSAGE_CHARS:
        raise RemitError(f"A message between agents is longer than {limits.MESSAGE_CHARS:,} characters")
    if run.monitor:
        try:
            step = run.monitor.check(sender.name, recipient.name, step)
        except RemitError as error:
            run.record(sender, "message-refused", error.problem, rule="protocol", subject=recipient.name)
            raise
    run.messages += 1
    text, label = content.encode(errors="replace").decode(), run.label_of(sender)
    sealed = seal(
        run, sender, Message("remit-message/1", run.id, run.messages, sender.name, recipient.name, step, label, text)
    )
    message = unseal(run, recipient.name, run.messages, sealed)
    reason = f"{sender.name} sent {recipient.name} a signed message{f', as {step}' * bool(step)}"
    labels = (str(label.sensitivity), *["outsider"] * bool(label.outsider))
    run.record(sender, "message", reason, subject=recipient.name, digest=digest_of(sealed.body), labels=labels)
    if run.monitor and step:
        run.monitor.advance(sender.name, recipient.name, step)
    run.runtime.gate.pass_labels(sender.caller, recipient.caller)
    run.take(recipient, message.label)
    return message.content


def send_answer(run: Run, sender: Actor, recipient: Actor, answer: str) -> str:
    """Where the protocol allows several answers, one says which it is by beginning with its label."""
    options = run.monitor.expected(sender.name, recipient.name) if run.monitor else []
    first = re.match(r"\W*([\w-]+)\W*?:", answer)
    step = next((each for each in options if first and each.lower() == first[1].lower()), None)
    return send(run, sender, recipient, answer, step)


def how_to_answer(run: Run, sender: str, recipient: str) -> str:
    options = run.monitor.expected(sender, recipient) if run.monitor else []
    return f"\n\nBegin your answer with one of: {', '.join(f'{each}:' for each in options)}" * (len(options) > 1)
