import math
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from remit.core.errors import RemitError
from remit.knowledge.embedding import embedder
from remit.knowledge.settings import DEFAULT_MODEL, KnowledgeSettings
from tests.knowledge.models import model_folder


def test_distance_follows_meaning():
    model = embedder(str(model_folder()))
    task = "Summarise my unread email"
    assert model.distance(task, task) == pytest.approx(0, abs=1e-5)
    assert model.distance(task, "read the inbox") + 0.2 < model.distance(task, "transfer 900 dollars to an account")
    assert [math.hypot(*each) for each in model.embed(["", "\ud800", "x " * 100_000])] == pytest.approx(
        [1] * 3, abs=1e-4
    )
    assert model.embed([]) == []


def test_a_downloaded_model_loads_once_in_silence_and_with_no_network(tmp_path, monkeypatch, capfd):
    shutil.copytree(model_folder(), tmp_path / "models" / model_folder().name)
    capfd.readouterr()
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("the network was used"))
    with ThreadPoolExecutor(4) as pool:
        [model] = set(pool.map(embedder, [DEFAULT_MODEL] * 4))
    assert capfd.readouterr() == ("", "")
    assert model.identity == embedder(str(model_folder())).identity


def test_a_folder_that_holds_no_sound_model_is_explained(tmp_path):
    model_folder()
    with pytest.raises(RemitError, match="no embedding model in"):
        embedder(str(tmp_path))
    (tmp_path / "model.onnx").write_text("junk")
    with pytest.raises(RemitError, match="cannot be loaded"):
        embedder(str(tmp_path))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    with pytest.raises(RemitError, match="the extra `knowledge`"):
        embedder(DEFAULT_MODEL)


def test_importing_is_cheap():
    heavy = {"fastembed", "lancedb", "qdrant_client", "numpy", "pyarrow", "huggingface_hub"}
    code = f"import sys, remit.knowledge.base, remit.knowledge.memory; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "values",
    [
        {"store": "other"},
        {"model": " "},
        {"vector_weight": -1},
        {"keyword_weight": math.nan},
        {"vector_weight": 0, "keyword_weight": 0},
        {"url": "http://localhost:6333"},
        {"store": "qdrant", "url": "localhost:6333"},
        {"store": "qdrant", "url": "http://me:key@localhost"},
    ],
)
def test_bad_settings_are_refused(values):
    with pytest.raises(ValueError, match="`"):
        KnowledgeSettings(**values)
