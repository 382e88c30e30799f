"""The `[knowledge]` table of a project's remit.toml."""

import math
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

MEMORY_FILE = "memory.md"
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


class KnowledgeSettings(Struct, frozen=True):
    """An empty `url` means Qdrant's local mode. `model` is a name on the Hugging Face hub, or a folder."""

    store: Literal["lancedb", "qdrant"] = "lancedb"
    url: str = ""
    model: str = DEFAULT_MODEL
    vector_weight: float = 0.7
    keyword_weight: float = 0.3

    def __post_init__(self) -> None:
        if self.store not in ("lancedb", "qdrant"):
            raise ValueError('`store` must be "lancedb" or "qdrant"')
        if not all(math.isfinite(each) and each >= 0 for each in self.weights) or not any(self.weights):
            raise ValueError("`vector_weight` and `keyword_weight` must be 0 or more, and not both 0")
        if not self.model.strip():
            raise ValueError("`model` must be a name on the Hugging Face hub, or a folder")
        if self.url:
            self._check_url()

    @property
    def weights(self) -> tuple[float, float]:
        return self.vector_weight, self.keyword_weight

    def _check_url(self) -> None:
        parts = urlsplit(self.url)
        if self.store != "qdrant":
            raise ValueError('`url` is a Qdrant server, so it needs store = "qdrant"')
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("`url` must look like http://localhost:6333")
        if "@" in parts.netloc or parts.query:
            raise ValueError("`url` must not hold a credential: put the key in QDRANT_API_KEY")
