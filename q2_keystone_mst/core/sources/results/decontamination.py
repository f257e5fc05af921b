"""The record of a decontamination, and its files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...errors import InputError, format_ids
from ...io.model_files import DAMAGE_REMEDY, read_record, write_record
from ...io.table_files import load_tables, save_tables

_COLUMNS = {
    "samples": ("sample_id", "batch", "amount", "removed", "removed_fraction", "estimated_fraction", "concentration"),
    "features": (
        *("feature_id", "taxon", "amount", "removed", "removed_fraction", "probability", "reason"),
        *("control_abundance", "sample_abundance", "control_prevalence", "sample_prevalence"),
        *("contaminant_correlation", "concentration_correlation"),
    ),
    "controls": (
        "sample_id",
        "batch",
        "amount",
        "feature_count",
        "cross_contamination",
        "most_similar_sample",
        "similarity",
    ),
    "removed": ("sample_id", "feature_id", "amount"),
    "control_counts": ("sample_id", "feature_id", "amount"),
}
_FILE_NAMES = {name: f"{name}.tsv" for name in _COLUMNS}
_TEXT_COLUMNS = ("sample_id", "feature_id", "batch", "taxon", "reason", "most_similar_sample")


@dataclass(frozen=True)
class DecontaminationSummary:
    """The settings that a report needs.

    Attributes
    ----------
    min_probability : float
        Reads were removed if they are contaminants with at least this probability.
    has_counts : bool
        Whether the amounts are reads.
    has_wells : bool
    """

    min_probability: float
    has_counts: bool
    has_wells: bool


@dataclass(frozen=True)
class Decontamination:
    """What was removed from a table, and why. docs/decontamination.md describes the columns.

    Attributes
    ----------
    summary : DecontaminationSummary
    samples, features, controls : DataFrame
        A row for each sample, feature and negative control.
    removed : DataFrame
        A row for each sample and feature that lost reads.
    control_counts : DataFrame
        A row for each control and feature in it.
    """

    summary: DecontaminationSummary
    samples: pd.DataFrame
    features: pd.DataFrame
    controls: pd.DataFrame
    removed: pd.DataFrame
    control_counts: pd.DataFrame

    def list_warnings(self) -> list[str]:
        """Return a sentence for each result that needs the user's attention."""
        samples, controls = self.samples, self.controls
        control_batches = controls["batch"][controls["amount"] > 0]
        has_control = samples["batch"].isin(control_batches) | (control_batches == "").any()
        is_cross_contaminated = controls["most_similar_sample"] != ""
        is_unused = controls["cross_contamination"].isna() & (controls["amount"] > 0)
        rows_by_message = {
            "No negative control of their batch has any reads, so nothing was removed from": samples[~has_control],
            "No sample with reads is in the batch of these controls, so they were not used:": controls[is_unused],
            "No reads remain in": samples[samples["removed"] >= samples["amount"]],
            "Reads that probably came from samples were not counted as contaminants in the controls": controls[
                is_cross_contaminated
            ],
        }
        return [f"{message} {format_ids(rows['sample_id'])}." for message, rows in rows_by_message.items() if len(rows)]

    def save(self, directory: Path) -> None:
        """Write the files to an existing `directory`."""
        write_record(directory / "summary.json", self.summary)
        save_tables(self, _FILE_NAMES, directory)

    @classmethod
    def load(cls, directory: Path) -> Decontamination:
        """Read the files in `directory`, and check their columns."""
        tables = load_tables(_FILE_NAMES, _TEXT_COLUMNS, directory)
        for name, table in tables.items():
            if missing := [column for column in _COLUMNS[name] if column not in table]:
                raise InputError(f"{_FILE_NAMES[name]} lacks the columns {format_ids(missing)}. {DAMAGE_REMEDY}")
        return cls(read_record(directory / "summary.json", DecontaminationSummary), **tables)
