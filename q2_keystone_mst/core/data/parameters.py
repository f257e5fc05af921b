"""Validation of estimator parameters. Each function raises InputError with the parameter's name and value."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import InputError


def check_choice(name: str, value: Any, choices: Iterable[str | None]) -> None:
    """Check that parameter `name` is one of `choices`."""
    choices = list(choices)
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(map(repr, choices))}, but is {value!r}.")


def check_boolean(name: str, value: Any) -> None:
    """Check that parameter `name` is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"`{name}` must be True or False, but is {value!r}.")


def check_integer(name: str, value: Any, minimum: int = 0, maximum: int | None = None) -> None:
    """Check that parameter `name` is an integer from `minimum` to `maximum`, inclusive."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer or value < minimum or (maximum is not None and value > maximum):
        bounds = f"of at least {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"
        raise InputError(f"`{name}` must be an integer {bounds}, but is {value!r}.")


def check_fraction(name: str, value: Any, include_zero: bool = True, include_one: bool = True) -> None:
    """Check that parameter `name` is a number from 0 to 1. Either endpoint can be excluded."""
    is_fraction = isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1
    if not is_fraction or (value == 0 and not include_zero) or (value == 1 and not include_one):
        interval = f"{'[' if include_zero else '('}0, 1{']' if include_one else ')'}"
        raise InputError(f"`{name}` must be a number in the interval {interval}, but is {value!r}.")
