"""The real embedding model, downloaded once for all tests."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from remit.core.errors import RemitError
from remit.knowledge import models
from remit.knowledge.settings import DEFAULT_MODEL

MODELS = Path(__file__).parents[2] / ".cache/models"


def model_folder() -> Path:
    """Return the default model's folder, or skip the test. Use it as `model`, or its parent as REMIT_MODELS."""
    if not find_spec("fastembed"):
        pytest.skip("fastembed is not installed")
    folder = MODELS / DEFAULT_MODEL.replace("/", "--")
    if not folder.is_dir():
        try:
            models.download(DEFAULT_MODEL, folder)
        except RemitError as error:
            pytest.skip(error.problem)
    return folder
