"""Loading of a reference model. docs/reference-model.md is the packaged model's card."""

from functools import lru_cache
from pathlib import Path

from ..config import DEFAULT_CONFIG
from ..model import SourceModel


@lru_cache(maxsize=2)
def load_reference(directory: Path = DEFAULT_CONFIG.reference_directory) -> SourceModel:
    """Load and cache the reference model in `directory`, which by default is the packaged one."""
    return SourceModel.load(directory)
