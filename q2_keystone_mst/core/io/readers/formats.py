"""Entry points for abundance tables. The reader is selected by the file's header."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from ...data.lineages import normalize_spaces
from ...errors import InputError, format_ids
from . import barplot, bracken, dada2, dki, kraken, metaphlan, mgnify, mothur, taxpasta
from .abundances import Abundances
from .generic import read_generic_table
from .sheet import Sheet

# In order of precedence. Each returns None for a file in another format.
_READERS = (
    metaphlan.read_metaphlan,
    bracken.read_bracken,
    taxpasta.read_taxpasta,
    mothur.read_shared_file,
    mothur.read_count_table,
    mothur.read_tax_summary,
    mothur.read_taxonomy,
    mgnify.read_mgnify_run,
    barplot.read_barplot,
    kraken.read_kraken_report,
    kraken.read_mpa_style,
    dada2.read_sequence_table,
)


def read_abundances(path: Path) -> Abundances:
    """Read an abundance table in any supported format that has IDs."""
    sheet = Sheet.read(path)
    sheet = replace(sheet, text=normalize_spaces(sheet.text))
    for reader in _READERS:
        if abundances := reader(sheet):
            return abundances
    return read_generic_table(sheet)


def read_sample_files(paths: list[Path]) -> Abundances:
    """Read per-sample files and join them by lineage, because OTU IDs are not comparable between runs."""
    columns: dict[str, pd.Series] = {}
    file_names: dict[str, str] = {}
    ignored_columns: list[str] = []
    for path in sorted(paths):
        try:
            abundances = read_abundances(path)
            by_lineage = abundances.get_table().groupby(abundances.get_taxonomy()["Taxon"].to_numpy()).sum()
        except InputError as error:
            raise InputError(f"In {path.name}: {error}") from error
        if duplicates := [sample for sample in by_lineage if sample in file_names]:
            raise InputError(
                f"Sample {format_ids(duplicates)} is in both {file_names[duplicates[0]]} and {path.name}. Rename it in "
                "one, or keep one file for each sample."
            )
        columns |= dict(by_lineage.items())
        file_names |= dict.fromkeys(by_lineage, path.name)
        ignored_columns += abundances.ignored_columns
    values = pd.concat(columns).unstack(0, fill_value=0.0)[list(columns)]
    return Abundances.from_lineage_ids(values, list(dict.fromkeys(ignored_columns)))


def read_dki_matrix(path: Path) -> Abundances:
    """Read a matrix of taxa by samples that has no header and no IDs."""
    return Abundances.from_values(dki.read_matrix(Sheet.read(path), "sample", "abundances"))
