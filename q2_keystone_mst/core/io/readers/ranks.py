"""Taxonomic ranks, and lineages assembled from a name for each rank."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ...data.lineages import is_unassigned
from .sheet import get_headers

RANK_PREFIXES = {"domain": "d", "superkingdom": "d"} | {
    rank: rank[0] for rank in ("kingdom", "phylum", "class", "order", "family", "genus", "species")
}
RANKS_BY_CODE = {prefix.upper(): rank for rank, prefix in RANK_PREFIXES.items()}  # Kraken's rank codes
# A rank prefix, or names joined by semicolons. Sample IDs such as "s1;size=3" and prose do not match.
LINEAGE_PATTERN = re.compile(r"^(?:sk|[a-z]|D_\d+)__|^[^;=]+;(?:\S[^;=]*$|[^;=]*;|\s*[A-Z_])")
_NUMBERED_RANK = re.compile(r"(?:rank|taxonomy|tax|ta|level)(\d\d?)")  # phyloseq's and biom's headers
_PREFIXED_NAME = re.compile(r"([dkpcofgs])(?:__|_(?=[A-Z\[]))(.*)", re.DOTALL)
_MISSING_NAMES = {"", "na", "nan", "<na>", "null"}


def is_lineage(names: pd.Index) -> np.ndarray:
    """Return a mask of the `names` that are lineages or denote unassigned reads."""
    return np.asarray(names.str.contains(LINEAGE_PATTERN), bool) | is_unassigned(names)


def split_rank_prefix(name: str) -> tuple[str, str]:
    """Split `name`, such as 'g__Blautia', into its rank and the rest. The rank is '' if there is no prefix."""
    match = _PREFIXED_NAME.fullmatch(name)
    return (RANKS_BY_CODE[match[1].upper()], match[2]) if match else ("", name)


def find_rank_columns(table: pd.DataFrame) -> list[int]:
    """Return the indices of the columns of `table` whose headers are ranks, from the highest rank to the lowest."""
    headers = _get_rank_headers(table)
    named = [headers.index(rank) for rank in RANK_PREFIXES if rank in headers]
    matches = map(_NUMBERED_RANK.fullmatch, headers)
    numbered = sorted((int(match[1]), index) for index, match in enumerate(matches) if match)
    return named or [index for _, index in numbered]


def join_ranks(ranks: Iterable[str], names: Iterable[str]) -> str:
    """Join `names` into a lineage that ends at the lowest named rank, adding the prefixes of `ranks` if absent."""
    fields = []
    for rank, name in zip(ranks, names):
        name = "" if name.lower() in _MISSING_NAMES else re.sub("[;|]", ",", name)
        needs_prefix = rank in RANK_PREFIXES and not re.match(r"([a-z]+|D_\d+)__", name)
        fields.append(f"{RANK_PREFIXES[rank]}__{name}" if needs_prefix else name)
    while fields and re.fullmatch(r"([a-z]*__)?", fields[-1]):
        fields.pop()
    return ";".join(fields)


def join_rank_columns(cells: pd.DataFrame) -> pd.Series:
    """Apply `join_ranks` to each row of `cells`, which has a column for each rank."""
    ranks = _get_rank_headers(cells)
    return pd.Series([join_ranks(ranks, names) for names in cells.to_numpy()], cells.index, dtype=object)


def _get_rank_headers(table: pd.DataFrame) -> list[str]:
    """Normalize the headers. DADA2 writes 'tax.Genus' beside 'boot.Genus' when it reports bootstrap values."""
    return [name[3:] if name.startswith("tax") and name[3:] in RANK_PREFIXES else name for name in get_headers(table)]
