"""Keystone scores with what is needed to interpret them, and their files. Free of torch."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import InputError, format_ids
from ...io.model_files import read_record, write_record
from ...io.table_files import load_tables, save_tables
from ...io.tsv import read_tsv, read_tsv_head, write_tsv
from ..models.fit_record import FitSummary
from ..models.model import DEFAULT_HABITAT
from ..models.registry import METHODS

METRICS = ("braycurtis", "jensenshannon", "weighted-unifrac")
NULL_MODELS = ("predicted", "observed")
SCORE_COLUMNS = ["sample_id", "feature_id", "abundance", "impact", "keystoneness"]
_TEXT_COLUMNS = ("sample_id", "feature_id", "habitat")
_OPTIONAL_FILES = {"functional": "functional.tsv", "samples": "samples.tsv", "member_medians": "member-medians.tsv"}


@dataclass(frozen=True)
class ScoringSummary:
    """How scores were computed. Those from no model, such as a simulated truth, have no metric and no fits."""

    kind: str = ""  # "structural" or "functional"
    metric: str = ""
    null: str = ""
    fits: dict[str, FitSummary] = field(default_factory=dict)  # by habitat
    too_small: dict[str, int] = field(default_factory=dict)  # the habitats with no model, and their sample counts
    planted: list[str] = field(default_factory=list)  # a simulation's keystones

    @property
    def from_observed(self) -> bool:
        """Whether every removal started from the observed sample, whatever `null` is."""
        return all(METHODS[fit.method].starts_from_observed for fit in self.fits.values())

    def save(self, path: Path) -> None:
        """Write the JSON file `path`."""
        write_record(path, vars(self) | {"fits": {name: fit.to_dict() for name, fit in self.fits.items()}})

    @classmethod
    def load(cls, path: Path) -> ScoringSummary:
        """Read the JSON file `path`."""
        return read_record(path, cls)


@dataclass(frozen=True)
class Keystoneness:
    """The score of each taxon in each sample."""

    scores: pd.DataFrame  # `SCORE_COLUMNS`, then lower and upper with an ensemble, and habitat with habitats
    summary: ScoringSummary = field(default_factory=ScoringSummary)
    samples: pd.DataFrame | None = None  # every sample of the table, scored or not
    member_medians: pd.DataFrame | None = None  # habitat, feature_id, and a column for each ensemble member
    functional: pd.DataFrame | None = None  # like `scores`, if the pipeline was given gene content

    def split_by_habitat(self) -> dict[str, pd.DataFrame]:
        """Return each habitat's rows of `scores`."""
        if "habitat" not in self.scores:
            return {DEFAULT_HABITAT: self.scores}
        return {str(name): scores for name, scores in self.scores.groupby("habitat")}

    def save(self, directory: Path) -> None:
        """Write the artifact's files to `directory`."""
        write_tsv(self.scores, directory / "keystoneness.tsv")
        self.summary.save(directory / "summary.json")
        save_tables(self, _OPTIONAL_FILES, directory)

    @classmethod
    def load(cls, directory: Path) -> Keystoneness:
        """Read the artifact's files from `directory`. Imported scores have only keystoneness.tsv."""
        tables = load_tables(_OPTIONAL_FILES, _TEXT_COLUMNS, directory)
        summary_path = directory / "summary.json"
        summary = ScoringSummary.load(summary_path) if summary_path.exists() else ScoringSummary()
        return cls(read_tsv(directory / "keystoneness.tsv", _TEXT_COLUMNS), summary, **tables)

    @classmethod
    def check_head(cls, directory: Path) -> None:
        """Validate the first rows of the scores in `directory`."""
        cls(read_tsv_head(directory / "keystoneness.tsv", _TEXT_COLUMNS)).check()

    def check(self) -> None:
        """Raise unless `scores` has `SCORE_COLUMNS`, unique keys, and values between 0 and 1."""
        if missing := [name for name in SCORE_COLUMNS if name not in self.scores]:
            raise InputError(
                f"Keystoneness needs the columns {format_ids(SCORE_COLUMNS)}, and lacks {format_ids(missing)}."
            )
        values = self.scores[SCORE_COLUMNS[2:]]
        violations = {
            "repeat an earlier row's sample and feature": self.scores.duplicated(SCORE_COLUMNS[:2]),
            "have a value that is blank or not between 0 and 1": ~((values >= 0) & (values <= 1)).all(axis=1),
        }
        for description, mask in violations.items():
            if mask.any():
                keys = format_ids(self.scores["sample_id"][mask] + " / " + self.scores["feature_id"][mask])
                raise InputError(f"These rows of keystoneness {description}: {keys}. Correct or remove them.")


def compute_interval(estimate: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute a 90% interval from the root-mean-square distance between ensemble members and the estimate.

    A score is a magnitude, so noise biases it as well as spreading it, and the members' own variance would miss that.
    On the square-root scale the distance hardly depends on the score.

    Parameters
    ----------
    estimate : ndarray of shape (...)
    members : ndarray of shape (n_members, ...)

    Returns
    -------
    lower, upper : ndarray of shape (...)
    """
    root = np.sqrt(estimate)
    half_width = 1.645 * np.sqrt(np.mean((np.sqrt(members) - root) ** 2, axis=0))
    lower = np.clip(root - half_width, 0, 1) ** 2
    upper = np.clip(root + half_width, 0, 1) ** 2
    return np.minimum(lower, estimate), np.maximum(upper, estimate)
