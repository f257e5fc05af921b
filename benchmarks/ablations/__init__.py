"""What each stage and tuned constant of the keystone analysis is worth."""

from contextlib import AbstractContextManager
from unittest import mock


def override_config(section: object, **values: object) -> AbstractContextManager:
    """Give fields of a frozen section of the keystone configuration other `values` inside a `with` block."""
    if unknown_names := values.keys() - vars(section).keys():
        raise AttributeError(f"{type(section).__name__} has no fields {sorted(unknown_names)}.")
    return mock.patch.dict(vars(section), values)
