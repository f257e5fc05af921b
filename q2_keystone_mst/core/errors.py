"""The exception for invalid input, and helpers for its messages."""

from collections.abc import Iterable, Sized

import pandas as pd


class InputError(ValueError):
    """Invalid input. The message gives the cause, the offending IDs and the remedy."""


def format_ids(ids: Iterable[object], max_count: int = 8) -> str:
    """Quote the first `max_count` of `ids`, and count the rest."""
    names = [str(name) for name in ids]
    quoted = ", ".join(repr(name) for name in names[:max_count]) or "none"
    return quoted if len(names) <= max_count else f"{quoted} and {len(names) - max_count:,} more"


def format_count(items: Sized | int, noun: str, plural: str = "") -> str:
    """Format a count, or the length of a collection, with its noun: '1 sample' or '2,000 samples'."""
    count = len(items) if isinstance(items, Sized) else items
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def check_unique_ids(ids: pd.Index, description: str) -> None:
    """Raise InputError if `ids` has duplicates. `description` names them in the message, as in 'sample IDs'."""
    if ids.has_duplicates:
        duplicates = format_ids(ids[ids.duplicated()].unique())
        raise InputError(f"These {description} occur more than once: {duplicates}. Rename or merge them.")


def check_ids_present(required: pd.Index, available: pd.Index, noun: str, source: str, remedy: str = "") -> None:
    """Check that another input has an entry for each of a table's IDs.

    Parameters
    ----------
    required : Index
        The table's sample or feature IDs.
    available : Index
        The IDs of the other input.
    noun : {"sample", "feature"}
        The table axis of `required`.
    source : str
        Name of the other input in the message, such as "the metadata".
    remedy : str, optional
        Last sentence of the message. The default suggests adding or filtering the IDs.

    Raises
    ------
    InputError
        If an ID is missing. The message lists the unmatched IDs of both inputs.
    """
    missing = required.difference(available)
    if missing.empty:
        return
    extra = available.difference(required)
    remedy = remedy or f"Add them to {source}, or filter them out with `qiime feature-table filter-{noun}s`."
    raise InputError(
        f"{len(missing):,} of the table's {format_count(required, noun)} are missing from {source}: "
        f"{format_ids(missing)}. {len(extra):,} of the {format_count(available, 'ID')} in {source} are not in the "
        f"table: {format_ids(extra)}. {remedy}"
    )
