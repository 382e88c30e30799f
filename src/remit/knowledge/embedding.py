"""Turns texts into vectors, on this machine."""

import hashlib
import json
import os
import threading
from array import array
from collections.abc import Sequence
from importlib.util import find_spec
from operator import mul
from pathlib import Path
from typing import Any

from remit.core import extras, limits
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.knowledge import models
from remit.knowledge.cleaning import plain

Vector = Sequence[float]

# Sentence models are trained on no more than this, whatever their tokenizer accepts.
_USUAL_WINDOW = 256
_MARKER_TOKENS = 2
_READ_CHARS = 16 * limits.KIB

_loaded: dict[Path, "Embedder"] = {}
_loading = threading.Lock()


class Embedder:
    """`identity` is the same for the same weights wherever they are kept. `window` is in tokens."""

    def __init__(self, folder: Path, weights: str) -> None:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from tokenizers import Tokenizer

        by_first = _setting(folder / "1_Pooling/config.json", "pooling_mode_cls_token")
        pooling = PoolingType.CLS if by_first else PoolingType.MEAN
        self.identity = f"{_fingerprint(folder / weights)}-{pooling.value.lower()}"
        name = f"remit/{self.identity}/{weights}"
        if all(each["model"] != name for each in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(name, pooling, True, ModelSource(hf=name), dim=0, model_file=weights)
        self._model = TextEmbedding(
            name, str(folder), specific_model_path=str(folder), local_files_only=True, cuda=False
        )
        self._counter = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._counter.no_truncation()
        self._counter.no_padding()
        stated = (
            _setting(folder / "sentence_bert_config.json", "max_seq_length"),
            _setting(folder / "tokenizer_config.json", "model_max_length"),
        )
        self.window = int(min(each or _USUAL_WINDOW for each in (*stated, _USUAL_WINDOW))) - _MARKER_TOKENS
        self.dimensions = len(self.embed([""])[0])

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Return vectors of length 1. The model reads only the start of a long text."""
        vectors = self._model.embed([plain(text[:_READ_CHARS]) for text in texts], batch_size=32)
        return [array("f", each.astype("float32").tobytes()) for each in vectors]

    def distance(self, a: str, b: str) -> float:
        """One less the cosine: 0 for the same meaning, and about 1 for unrelated texts."""
        return max(0.0, 1 - cosine(*self.embed([a, b])))

    def tokens(self, text: str) -> int:
        return len(self._counter.encode(text, add_special_tokens=False))


def embedder(model: str) -> Embedder:
    """Load a model once for the process, and download it first if need be."""
    model = models.located(model, Path())
    folder = models.folder_of(model)
    with _loading:
        if folder not in _loaded:
            _loaded[folder] = _load(model, folder)
        return _loaded[folder]


def is_at_hand(model: str) -> bool:
    """Whether `embedder` needs neither an install nor a download."""
    return bool(models.weights_in(models.folder_of(models.located(model, Path()))) and find_spec("fastembed"))


def cosine(one: Vector, other: Vector) -> float:
    return float(sum(map(mul, one, other)))


def _load(model: str, folder: Path) -> Embedder:
    extras.require("knowledge", "fastembed")
    if not os.path.isabs(model) and not folder.exists():
        models.download(model, folder)
    remedy = (
        "`model` is a name such as OWNER/MODEL, or a folder with model.onnx, tokenizer.json and tokenizer_config.json."
        if os.path.isabs(model)
        else "Delete that folder, and it will be downloaded again."
    )
    if not (weights := models.weights_in(folder)):
        raise RemitError(f"There is no embedding model in {folder}", remedy)
    models.keep_quiet()
    try:
        return Embedder(folder, weights)
    except Exception as error:  # onnxruntime and tokenizers raise bare exceptions.
        raise RemitError(f"The model in {folder} cannot be loaded ({type(error).__name__})", remedy) from error


def _setting(path: Path, key: str) -> Any:
    return json.loads(read_text(path, limits.SETTINGS_BYTES)).get(key) if path.is_file() else None


def _fingerprint(weights: Path) -> str:
    """Sample the file, since hashing all of it takes as long as loading it."""
    size = weights.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with weights.open("rb") as file:
        for offset in range(0, size, size // 256 + 1):
            file.seek(offset)
            digest.update(file.read(4 * limits.KIB))
    return digest.hexdigest()[:32]
