"""Per-feature source attribution with its subtraction log, and their files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...io.table_files import load_tables, save_tables

_FILE_NAMES = {
    "amounts": "attribution.tsv",
    "by_sample": "subtracted_by_sample.tsv",
    "by_feature": "subtracted_by_feature.tsv",
    "cross_contamination": "leaks.tsv",
}
_TEXT_COLUMNS = ("sample_id", "feature_id", "source", "taxon", "source_sample", "from_sample")


@dataclass(frozen=True)
class Attribution:
    """The amount of each feature in each sample that came from each source.

    Attributes
    ----------
    amounts : DataFrame
        A row for each sample, feature and source. `amount` is in the table's units and sums to the observed value.
        `subtracted` is the part of it that was removed.
    by_sample, by_feature : DataFrame or None
        Totals of the subtraction, if there was one.
    cross_contamination : DataFrame or None
        The samples whose reads were found in a negative control.
    """

    amounts: pd.DataFrame
    by_sample: pd.DataFrame | None = None
    by_feature: pd.DataFrame | None = None
    cross_contamination: pd.DataFrame | None = None

    def save(self, directory: Path) -> None:
        """Write the tables to an existing `directory`."""
        save_tables(self, _FILE_NAMES, directory)

    @classmethod
    def load(cls, directory: Path) -> Attribution:
        """Read the tables in `directory`."""
        return cls(**load_tables(_FILE_NAMES, _TEXT_COLUMNS, directory))
