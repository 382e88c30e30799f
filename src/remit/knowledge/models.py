"""Where embedding models are kept, and the one place that downloads one."""

import os
import re
import sys
import tempfile
from pathlib import Path

import platformdirs

from remit.core import extras
from remit.core.errors import RemitError
from remit.knowledge.settings import DEFAULT_MODEL

_WEIGHTS = ("onnx/model.onnx", "model.onnx")

_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_WANTED = (
    *_WEIGHTS, "onnx/model.onnx_data", "config.json", "tokenizer.json", "tokenizer_config.json",
    "special_tokens_map.json", "sentence_bert_config.json", "1_Pooling/config.json",
)  # fmt: skip


def keep_quiet() -> None:
    """The libraries read these as they are imported."""
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def located(model: str, root: Path) -> str:
    """Return a hub name as it is, and a folder as an absolute path. A relative one is taken from `root`."""
    folder = root / os.path.expanduser(model)
    is_name = model == DEFAULT_MODEL or (_HUB_NAME.fullmatch(model) and not folder.is_dir())
    return model if is_name else os.path.abspath(folder)


def folder_of(model: str) -> Path:
    """Return where a located model is, or would be once downloaded."""
    if os.path.isabs(model):
        return Path(model)
    kept = os.environ.get("REMIT_MODELS") or platformdirs.user_cache_path("remit") / "models"
    return Path(os.path.abspath(os.path.expanduser(kept))) / model.replace("/", "--")


def weights_in(folder: Path) -> str | None:
    return next((name for name in _WEIGHTS if (folder / name).is_file()), None)


def download(model: str, folder: Path) -> None:
    """The folder appears whole or not at all."""
    extras.require("knowledge", "huggingface_hub")
    keep_quiet()
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    print(f"remit: downloading the embedding model {model} to {folder}", file=sys.stderr, flush=True)
    disable_progress_bars()
    folder.parent.mkdir(parents=True, exist_ok=True)
    remedy = "Check the name and the network, or set `model` under [knowledge] in remit.toml to a folder."
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".download-") as scratch:
        staged = Path(scratch, "model")
        try:
            snapshot_download(model, local_dir=staged, cache_dir=scratch, allow_patterns=list(_WANTED))
        except Exception as error:  # noqa: BLE001 - the hub's errors have no common base.
            raise RemitError(f"Could not download {model} ({type(error).__name__})", remedy) from None
        if not weights_in(staged):
            raise RemitError(f"Found no ONNX weights for {model}", remedy)
        try:
            staged.rename(folder)
        except OSError:
            # Another process may have finished first.
            if not weights_in(folder):
                raise
