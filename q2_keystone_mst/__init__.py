"""Keystone taxa and ontology-aware source tracking, in Python and as a QIIME 2 plugin."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core import threads as _threads  # noqa: F401 - sets the OpenMP wait policy before any module imports torch
from .core.errors import InputError

if TYPE_CHECKING:
    from .core.keystones.estimator import KeystoneEstimator
    from .core.sources.decontamination.api import decontaminate
    from .core.sources.estimator import SourceTracker

__version__ = "0.1.0"
__all__ = ["InputError", "KeystoneEstimator", "SourceTracker", "decontaminate"]

# These import torch, so they are imported on first access.
_LAZY_MODULES = {
    "KeystoneEstimator": ".core.keystones.estimator",
    "SourceTracker": ".core.sources.estimator",
    "decontaminate": ".core.sources.decontamination.api",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
