"""Reads a .symbi file into checked values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from remit.agents.language import blocks
from remit.agents.language.blocks import (
    Agent,
    Channel,
    Function,
    MemoryBlock,
    PolicyBlock,
    Schedule,
    TypeDefinition,
    Webhook,
)
from remit.agents.language.declarations import parse_tree
from remit.agents.language.errors import Document, SourceError, quoted
from remit.agents.language.settings import Settings
from remit.agents.language.tree import Node

__all__ = ["Agent", "Channel", "MemoryBlock", "PolicyBlock", "Schedule", "Source", "SourceError", "Webhook", "parse"]

_Block = TypeVar("_Block")
_METADATA = ("executor", "model", "allowed_tools", "system_prompt", "permission_mode", "human_approval")


@dataclass(frozen=True, slots=True)
class Source:
    """One file. `policies` and `functions` are those at its top level."""

    name: str
    text: str = field(repr=False)
    metadata: dict[str, Any]
    agents: tuple[Agent, ...]
    policies: tuple[PolicyBlock, ...]
    memories: tuple[MemoryBlock, ...]
    schedules: tuple[Schedule, ...]
    webhooks: tuple[Webhook, ...]
    channels: tuple[Channel, ...]
    types: tuple[TypeDefinition, ...]
    functions: tuple[Function, ...]
    tree: Node = field(repr=False, compare=False)
    document: Document = field(repr=False, compare=False)


def parse(text: str, name: str) -> Source:
    """Return what `text` declares, or raise `SourceError`. `name` is the file's, for messages."""
    document = Document(text, name)
    tree = parse_tree(document)

    def read(reader: Callable[[Document, Node], _Block], *kinds: str) -> tuple[_Block, ...]:
        seen: dict[str, Node] = {}
        for node in tree.all(*kinds):
            if (first := seen.setdefault(node.text, node)) is not node:
                problem = f"the name {quoted(node.text)} is already used on line {document.line(first.start)}"
                raise document.error(node.start, problem, "Rename one of them.")
        return tuple(reader(document, node) for node in seen.values())

    return Source(
        name=name,
        text=text,
        metadata=Settings(document, tree.all("metadata"), _METADATA).values,
        agents=read(blocks.read_agent, "agent"),
        policies=blocks.read_policies(document, tree),
        memories=read(blocks.read_memory, "memory"),
        schedules=read(blocks.read_schedule, "schedule"),
        webhooks=read(blocks.read_webhook, "webhook"),
        channels=read(blocks.read_channel, "channel"),
        types=read(blocks.read_type, "alias", "structure"),
        functions=read(blocks.read_function, "function"),
        tree=tree,
        document=document,
    )
