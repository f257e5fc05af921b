"""Source proportions with their intervals and diagnostics, and their files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from msgspec import Struct, field

from ...data.tables import build_indicator_matrix
from ...errors import InputError, check_unique_ids, format_ids
from ...io.model_files import read_record, write_record
from ...io.table_files import load_tables, save_tables
from ...io.tsv import read_tsv_chunks, write_tsv
from ..config import DEFAULT_CONFIG
from ..migration import migrate_tracking_summary
from ..ontology.labels import ROOT
from ..ontology.tree import Ontology
from ..records import TrainingSummary
from .joint_proportions import merge_indistinguishable_sources

UNKNOWN = "Unknown"  # distinct from every node's path, which starts with the root
SAMPLE_ID = "sample-id"
UNKNOWN_CAUSES = {
    "unmatched": "reads that match nothing in the model",
    "other_biome": "reads that a biome unlike any source explains best",
    "excess": "taxa in amounts that the sources couldn't supply",
    "partly_labelled": "reads from source samples that are labelled only part of the way down",
}
_PROPORTIONS_FILE = {"proportions": "contributions.tsv"}
# Wide tables have one row for each sample, and long tables any number of rows.
_WIDE_FILES = _PROPORTIONS_FILE | {name: f"{name}.tsv" for name in ("lower", "upper", "matched", "unknown")}
_LONG_FILES = {"top_taxa": "drivers.tsv", "unknown_taxa": "unknown_taxa.tsv", "pairing": "pairing.tsv"}
_WIDE_TEXT_COLUMNS = (SAMPLE_ID, "resembles")
_LONG_TEXT_COLUMNS = (SAMPLE_ID, "biome", "taxon", "source_samples")
_TOLERANCE = 1e-4


class TrackingSummary(Struct, frozen=True, forbid_unknown_fields=True):
    """The provenance of contributions. A field's `name` is its key in summary.json.

    Attributes
    ----------
    objective : str
        The model's objective, "truth" for simulated proportions, or "" for imported ones.
    indistinguishable_groups : list of list of str
        Paths of sources for which only the joint proportion is identifiable.
    excluded_samples : list of str
        Samples that had no role.
    training_samples : list of str
        Sinks that are identical to a training sample.
    """

    objective: str = ""
    training: TrainingSummary | None = None
    indistinguishable_groups: list[list[str]] = field(default_factory=list, name="look_alikes")
    excluded_samples: list[str] = field(default_factory=list, name="left_out")
    notes: list[str] = []
    training_samples: list[str] = field(default_factory=list, name="trained_on")


@dataclass(frozen=True)
class Contributions:
    """Each sample's proportion from each ontology node.

    Attributes
    ----------
    proportions : DataFrame of shape (n_samples, n_nodes)
    lower, upper : DataFrame or None
        Bounds of 90% prediction intervals for the nodes, Unknown and each indistinguishable group.
    matched : DataFrame of shape (n_samples, 2), or None
        The fractions of reads that match the model at all, and by feature ID.
    top_taxa : DataFrame or None
        Each biome's largest contributing taxa, in the columns `biome`, `taxon` and `share`.
    unknown : DataFrame of shape (n_samples, 5), or None
        The proportion of each of `UNKNOWN_CAUSES`, and the reference biome that Unknown `resembles`.
    unknown_taxa : DataFrame or None
        The largest taxa in each sample's Unknown, in the columns `sample-id`, `taxon` and `share`.
    pairing : DataFrame or None
        For each sample and biome, the test of its paired source samples against unrelated ones.
    """

    proportions: pd.DataFrame
    summary: TrackingSummary = TrackingSummary()
    lower: pd.DataFrame | None = None
    upper: pd.DataFrame | None = None
    matched: pd.DataFrame | None = None
    top_taxa: pd.DataFrame | None = None
    unknown: pd.DataFrame | None = None
    unknown_taxa: pd.DataFrame | None = None
    pairing: pd.DataFrame | None = None

    @property
    def joint_proportions(self) -> pd.DataFrame:
        """`proportions`, with each indistinguishable group as one node."""
        return merge_indistinguishable_sources(self.proportions, self.summary.indistinguishable_groups)

    @property
    def ontology(self) -> Ontology:
        """The ontology of the columns of `proportions`."""
        return Ontology(self.proportions.columns)

    @property
    def poorly_matched(self) -> pd.Index:
        """The samples whose fraction of matched reads is below `min_matched_fraction`."""
        if self.matched is None:
            return self.proportions.index[:0]
        return self.matched.index[self.matched["matched"] < DEFAULT_CONFIG.min_matched_fraction]

    def save(self, directory: Path) -> None:
        """Write the summary and tables to an existing `directory`."""
        write_record(directory / "summary.json", self.summary)
        for name, file_name in _WIDE_FILES.items():
            if (table := getattr(self, name)) is not None:
                write_tsv(table.reset_index(names=SAMPLE_ID), directory / file_name)
        save_tables(self, _LONG_FILES, directory)

    @classmethod
    def load(cls, directory: Path, details: bool = True) -> Contributions:
        """Read contributions of any format version.

        Parameters
        ----------
        directory : Path
        details : bool
            If False, read only `proportions` and `summary`.

        Returns
        -------
        Contributions
        """
        tables = load_tables(_WIDE_FILES if details else _PROPORTIONS_FILE, _WIDE_TEXT_COLUMNS, directory)
        for name, table in tables.items():
            _index_by_sample(table, _WIDE_FILES[name])
        if details:
            tables |= load_tables(_LONG_FILES, _LONG_TEXT_COLUMNS, directory)
        return cls(summary=_read_summary(directory), **tables)

    def validate(self) -> None:
        """Check that `proportions` has a column for each node, with values that are consistent with the tree."""
        ontology = self.ontology
        check_unique_ids(self.proportions.index, "sample IDs")
        if len(paths := ontology.paths.drop(ROOT).symmetric_difference(self.proportions.columns.difference([ROOT]))):
            raise InputError(
                f"Contributions need a column for each node, named like 'root:A:B'. Add or rename {format_ids(paths)}."
            )
        values = self.proportions.reindex(columns=ontology.paths, fill_value=1).to_numpy()
        child_sums = values @ build_indicator_matrix(ontology.parents, len(ontology))
        violations = {
            "are missing or not between 0 and 1": ~((values >= 0) & (values <= 1 + _TOLERANCE)),
            "are less than the sum of their children": child_sums > values + _TOLERANCE,
        }
        for description, mask in violations.items():
            if mask.any():
                raise InputError(
                    f"Contributions of {format_ids(ontology.paths[mask.any(axis=0)])} {description}, in samples "
                    f"{format_ids(self.proportions.index[mask.any(axis=1)])}. Give proportions of the whole sample."
                )


class ContributionProportions(Contributions):
    """The view type of contributions for which only `proportions` and `summary` are read."""


def _read_summary(directory: Path) -> TrackingSummary:
    """Read summary.json, which is optional in an imported directory."""
    path = directory / "summary.json"
    return read_record(path, TrackingSummary, {1: migrate_tracking_summary}) if path.exists() else TrackingSummary()


def _index_by_sample(table: pd.DataFrame, file_name: str) -> None:
    """Set the index in place, because a copy of a large table would be the peak memory."""
    if SAMPLE_ID not in table:
        raise InputError(f"{file_name} needs a first column {SAMPLE_ID!r}, and has {format_ids(table.columns, 3)}.")
    table.set_index(SAMPLE_ID, inplace=True)


def validate_contribution_files(directory: Path) -> None:
    """Validate the contributions in `directory` in chunks, because an action's result is still in memory."""

    def read_sample_ids(name: str) -> list[str]:
        samples: list[str] = []
        for chunk in read_tsv_chunks(directory / _WIDE_FILES[name], _WIDE_TEXT_COLUMNS):
            _index_by_sample(chunk, _WIDE_FILES[name])
            samples.extend(chunk.index)
            if name == "proportions":
                Contributions(chunk).validate()
        return samples

    _read_summary(directory)
    samples = read_sample_ids("proportions")
    check_unique_ids(pd.Index(samples), "sample IDs")
    for name, file_name in _WIDE_FILES.items():
        if name != "proportions" and (directory / file_name).exists() and read_sample_ids(name) != samples:
            raise InputError(f"{file_name} doesn't have the samples of contributions.tsv. Track the samples again.")


def get_layer_paths(ontology: Ontology, layer: int) -> pd.Index:
    """Return the sorted paths of the nodes in `layer` and of the leaves above it."""
    if not 1 <= layer <= ontology.depth:
        raise InputError(f"There is no layer {layer}. The root is layer 1, and the deepest is {ontology.depth}.")
    return ontology.paths[ontology.get_layer_nodes(layer)].sort_values()


def extract_layer(proportions: pd.DataFrame, layer: int) -> pd.DataFrame:
    """Select the proportions of one layer, and add Unknown.

    Parameters
    ----------
    proportions : DataFrame of shape (n_samples, n_nodes)
    layer : int
        The root is layer 1. Leaves above the layer are included.

    Returns
    -------
    DataFrame of shape (n_samples, n_layer_nodes + 1)
        Each row sums to 1.
    """
    table = proportions.reindex(columns=get_layer_paths(Ontology(proportions.columns), layer), fill_value=1.0)
    table[UNKNOWN] = (1 - table.sum(axis=1)).clip(lower=0).round(12)
    return table.div(table.sum(axis=1), axis=0)
