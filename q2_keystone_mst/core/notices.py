"""Warnings. Each repeats something that the result records, because older `qiime` commands hide warnings."""

import sys
import warnings
from types import FrameType

_PACKAGE_PREFIX = __name__.partition(".")[0] + "."
_category: type[Warning] = UserWarning


def set_warning_category(category: type[Warning]) -> None:
    """Set the category of later warnings. The plugin sets the one that `qiime` prints without --verbose."""
    global _category
    _category = category


def emit_warning(message: str) -> None:
    """Issue a warning, attributed to the nearest caller outside this package."""
    stack_level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_PACKAGE_PREFIX):
        frame = frame.f_back
        stack_level += 1
    warnings.warn(message, _category, stacklevel=stack_level)
