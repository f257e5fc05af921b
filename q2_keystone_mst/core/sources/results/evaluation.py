"""Results of a source-tracking evaluation, and their files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from msgspec import Struct, field

from ...errors import InputError, format_ids
from ...io.model_files import read_record, read_versioned_json, write_record
from ...io.table_files import save_tables
from ...io.tsv import read_tsv
from .contributions import SAMPLE_ID

_TEXT_COLUMNS = (SAMPLE_ID, "biome", "called", "status")
_REQUIRED_COLUMNS = {
    "layers": {"layer", "top1"},
    "biomes": {"layer", "biome", "status"},
    "confusion": {"layer", "biome", "called", "samples"},
    "roc": {"layer", "biome", "false_positive_rate", "true_positive_rate"},
    "misclassified_samples": {SAMPLE_ID, "biome", "called"},
    "predictions": {SAMPLE_ID, "biome", "fold"},
    "mixtures": {"layer", "biome", "true", "estimate"},
}
_FILE_NAMES = {name: f"{name}.tsv" for name in _REQUIRED_COLUMNS} | {"misclassified_samples": "suspects.tsv"}


class EvaluationSummary(Struct, frozen=True, forbid_unknown_fields=True):
    """The design of an evaluation. A field's `name` is its key in summary.json.

    Attributes
    ----------
    folds : str
        A description of the fold assignment.
    excluded_duplicates : list of str
        Samples that were excluded from a fold's training set, because they are identical to a test sample.
    indistinguishable_groups : list of list of str
        The paths of each group of indistinguishable sources.
    """

    folds: str
    objective: str
    excluded_duplicates: list[str] = field(default_factory=list, name="copies_left_out")
    indistinguishable_groups: list[list[str]] = field(default_factory=list, name="look_alikes")


@dataclass(frozen=True)
class Evaluation:
    """Scores of source tracking on held-out samples.

    Attributes
    ----------
    layers, biomes : DataFrame
        Scores for each layer, and for each biome of each layer.
    confusion, roc : DataFrame
        Each layer's confusion matrix and ROC curves, in long form.
    misclassified_samples : DataFrame
        Samples whose label may be wrong.
    predictions : DataFrame
        Each test sample's label, fold and estimates.
    mixtures : DataFrame
        True and estimated proportions in mixtures of test samples.
    """

    summary: EvaluationSummary
    layers: pd.DataFrame
    biomes: pd.DataFrame
    confusion: pd.DataFrame
    roc: pd.DataFrame
    misclassified_samples: pd.DataFrame
    predictions: pd.DataFrame
    mixtures: pd.DataFrame

    def save(self, directory: Path) -> None:
        """Write the summary and tables to an existing `directory`."""
        write_record(directory / "summary.json", self.summary)
        save_tables(self, _FILE_NAMES, directory)

    @classmethod
    def load(cls, directory: Path) -> Evaluation:
        """Read an evaluation of any format version from `directory`."""
        tables = {name: read_tsv(directory / file_name, _TEXT_COLUMNS) for name, file_name in _FILE_NAMES.items()}
        for name, table in tables.items():
            if missing := sorted(_REQUIRED_COLUMNS[name] - set(table)):
                raise InputError(
                    f"{_FILE_NAMES[name]} lacks the columns {format_ids(missing)}. Run the evaluation again."
                )
        path = directory / "summary.json"
        if read_versioned_json(path)[0] < 5 and "share_error" in (biomes := tables["biomes"]):
            # These formats measured a limit wherever they have a proportion error, but stored no bound below it.
            biomes["detection_limit_lower"] = 0 * biomes["share_error"]
        return cls(read_record(path, EvaluationSummary), **tables)
