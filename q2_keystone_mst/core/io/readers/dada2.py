"""DADA2's sequence table: a row for each sample, with sequences as headers. Its taxonomy is a generic table."""

import re

from ...errors import InputError, format_ids
from .abundances import Abundances
from .generic import parse_header, read_sample_rows
from .sheet import Sheet

_SEQUENCE = re.compile(r"[ACGTN]{20,}", re.IGNORECASE)


def read_sequence_table(sheet: Sheet) -> Abundances | None:
    """Read a sequence table, or return None for another format."""
    if len(sheet.table) < 2 or not any(map(_SEQUENCE.fullmatch, sheet.table.iloc[0, 1:2])):
        return None
    abundances = read_sample_rows(sheet, parse_header(sheet))
    if non_sequences := [name for name in abundances.values.index if not _SEQUENCE.fullmatch(name)]:
        raise InputError(
            f"The columns of {sheet.name} are sequences, apart from {format_ids(non_sequences)}. Delete those, which "
            "would be counted as taxa."
        )
    return abundances
