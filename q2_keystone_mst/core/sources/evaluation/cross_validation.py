"""Cross-validation of source tracking on held-out samples and on mixtures of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from ...compute import CPU
from ...data.tables import Table, parse_numbers
from ...errors import InputError, format_ids
from ...io.model_files import Arrays
from ...stats.groups import compute_fingerprints, encode_sample_groups
from ...stats.randomness import assign_folds, create_rng
from ..config import DEFAULT_CONFIG
from ..fitting import FitOptions, fit_source_model
from ..mixtures import compute_true_proportions, draw_mixture_reads, draw_mixture_weights
from ..model import group_source_paths
from ..ontology.tree import Ontology
from ..results.evaluation import Evaluation, EvaluationSummary
from ..sinks import Sinks, match_sinks
from ..tracking import track_sources
from ..unmixing.look_alikes import find_indistinguishable_groups
from ..unmixing.unmixer import Unmixer
from .detection import build_dilution_series
from .scoring import score_predictions

_MIXTURE_COUNT = 400  # over all folds
_DILUTION_REPLICATES = 40  # of each source at each proportion, over all folds
_DEPTH = 5000
_MISSING_BOUND = -1  # stored arrays must be finite


@dataclass(frozen=True)
class CrossValidationPlan:
    """Labelled samples with their fold assignment.

    Attributes
    ----------
    folds : ndarray of shape (n_samples,)
        Samples of fold -1 are only used for training.
    description : str
        How the folds were assigned.
    """

    table: Table
    ontology: Ontology
    biomes: pd.Series
    groups: pd.Series | None
    folds: np.ndarray
    description: str
    test_table: Table | None = None

    @classmethod
    def build(
        cls,
        table: Table,
        ontology: Ontology,
        biomes: pd.Series,
        groups: pd.Series | None = None,
        fold_count: int = 8,
        fold_column: pd.Series | None = None,
        test_table: Table | None = None,
        seed: int = 0,
    ) -> CrossValidationPlan:
        """Assign samples to folds, stratified by biome.

        Parameters
        ----------
        table : Table
        ontology : Ontology
        biomes : Series
            Labels by sample ID, including those of `test_table`.
        groups : Series, optional
            Groups by sample ID. A group is in one fold, and so are identical samples.
        fold_count : int
            The maximum number of folds.
        fold_column : Series, optional
            Folds by sample ID, which override `fold_count`. A sample with a negative one is only used for training.
        test_table : Table, optional
            A single test set, which overrides `fold_count` and `fold_column`.
        seed : int

        Returns
        -------
        CrossValidationPlan
        """
        group_codes = encode_sample_groups(table, groups)
        if test_table is not None:
            if len(overlap := table.samples.intersection(test_table.samples)):
                raise InputError(f"Samples {format_ids(overlap)} are in both tables. Remove them from one.")
            folds = np.full(len(table), -1)
            description = "a separate test table"
        elif fold_column is not None:
            names = table.get_labels(fold_column)
            folds = pd.factorize(names.mask(parse_numbers(names) < 0), sort=True)[0]
            if len(np.unique(folds)) < 2:
                raise InputError(f"Column {fold_column.name!r} puts every sample in one fold. Give two or more.")
            description = f"the folds in metadata column {fold_column.name!r}"
        else:
            nodes = ontology.find_nodes(table.get_labels(biomes))
            folds = assign_folds(group_codes, fold_count, create_rng(seed, "folds"), nodes)
            description = f"{folds.max() + 1} random folds, which can put one study or subject on both sides"
            if groups is not None:
                description = f"{folds.max() + 1} folds that hold out whole groups of {groups.name!r}"
        return cls(table, ontology, biomes, groups, folds, description, test_table)

    @property
    def fold_count(self) -> int:
        """The number of test sets."""
        return max(1, int(self.folds.max()) + 1)

    @cached_property
    def nodes(self) -> np.ndarray:
        """The label of each sample of `table`, of shape (n_samples,)."""
        return self.ontology.find_nodes(self.table.get_labels(self.biomes))

    @cached_property
    def _fingerprints(self) -> np.ndarray:
        return compute_fingerprints(self.table)

    def find_duplicates(self, fold: int) -> np.ndarray:
        """Find the samples outside a fold that are identical to one of its test samples.

        Parameters
        ----------
        fold : int

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            Only `fold_column` and `test_table` can produce duplicates.
        """
        is_test = self.folds == fold
        test_fingerprints = compute_fingerprints(self.test_table) if self.test_table else self._fingerprints[is_test]
        return ~is_test & np.isin(self._fingerprints, test_fingerprints)

    def get_test_table(self, fold: int) -> Table:
        """Return the test samples of `fold`."""
        return self.test_table or self.table.take(self.folds == fold)

    def get_training_table(self, fold: int) -> Table:
        """Return the samples outside `fold`, without duplicates of its test samples."""
        is_training = (self.folds != fold) & ~self.find_duplicates(fold)
        if not is_training.any():
            raise InputError(
                f"The training set is empty, because samples {format_ids(self.table.samples)} are all test samples or "
                "are identical to one. Add samples."
            )
        return self.table.take(is_training)


def evaluate_fold(
    plan: CrossValidationPlan, fold: int, taxonomy: pd.Series | None, options: FitOptions, device: torch.device = CPU
) -> Arrays:
    """Fit a model without one fold, and track that fold's samples and mixtures of them.

    Parameters
    ----------
    plan : CrossValidationPlan
    fold : int
    taxonomy : Series or None
        Lineages by feature ID.
    options : FitOptions
    device : torch.device

    Returns
    -------
    dict of str to ndarray
        `estimates` has shape (n_test_samples, n_nodes), and `trained` (n_nodes,). If two or more sources can be mixed,
        there are also `mixtures` and `dilutions`, as in `score_predictions`.
    """
    ontology = plan.ontology
    training_table = plan.get_training_table(fold)
    test_table = plan.get_test_table(fold)
    groups = plan.groups if plan.groups is not None and training_table.get_labels(plan.groups).nunique() > 1 else None
    model = fit_source_model(training_table, ontology, plan.biomes, taxonomy, groups, options, device)

    def match_table(table: Table) -> Sinks:
        return match_sinks(model, table, taxonomy, min_matched=0, config=options.config)

    is_trained = ontology.ancestry[model.sources].any(axis=0)
    result = {"estimates": track_sources(match_table(test_table), device).proportions.to_numpy(), "trained": is_trained}
    nodes = ontology.find_nodes(test_table.get_labels(plan.biomes))
    is_mixable = ontology.is_terminal(nodes, model.sources) & is_trained[nodes]
    nodes = nodes[is_mixable]
    if options.objective != "mixture" or len(np.unique(nodes)) < 2:
        return result

    components = test_table.take(is_mixable)
    rng = create_rng(options.seed, "test mixtures", fold)
    weights = draw_mixture_weights(nodes, math.ceil(_MIXTURE_COUNT / plan.fold_count), rng)
    tracked = track_sources(match_table(draw_mixture_reads(components, weights, _DEPTH, rng)), device)
    truth = compute_true_proportions(weights, nodes, ontology)
    missing = np.full(truth.shape, _MISSING_BOUND)
    bounds = [missing if bound is None else bound[ontology.paths] for bound in (tracked.lower, tracked.upper)]
    result["mixtures"] = np.array([truth, tracked.proportions, *bounds])

    dilutions = []
    for node in np.unique(nodes):
        replicate_count = math.ceil(_DILUTION_REPLICATES / max(1, len(set(plan.folds[plan.nodes == node]) - {-1})))
        proportions, weights = build_dilution_series(nodes, node, replicate_count, rng)
        sinks = match_table(draw_mixture_reads(components, weights, _DEPTH, rng))
        unmixer = Unmixer(model, sinks.matching, options.config, device)
        estimates = model.aggregate_to_nodes(unmixer.predict_proportions(sinks.table)).round(6)
        truth = compute_true_proportions(weights, nodes, ontology)
        for ancestor in np.flatnonzero(ontology.ancestry[node])[1:]:
            # An ancestor's series consists of the mixtures whose background has none of its descendants.
            rows = np.c_[np.full(len(proportions), ancestor), proportions, estimates[:, ancestor]]
            dilutions.append(rows[np.isclose(truth[:, ancestor], proportions)])
    return result | {"dilutions": np.vstack(dilutions)}


def collect_evaluation(plan: CrossValidationPlan, objective: str, parts: list[Arrays]) -> Evaluation:
    """Pool and score the predictions of all folds.

    Parameters
    ----------
    plan : CrossValidationPlan
    objective : str
        The models' objective, for the summary.
    parts : list of dict of str to ndarray
        The result of `evaluate_fold` for each fold, in order.

    Returns
    -------
    Evaluation
    """
    ontology = plan.ontology
    folds = range(plan.fold_count)
    fold_labels = [plan.get_test_table(fold).get_labels(plan.biomes) for fold in folds]
    labels = pd.concat(fold_labels)
    samples = pd.DataFrame({"biome": ontology.paths[ontology.find_nodes(labels)]}, labels.index)
    samples["fold"] = np.repeat(folds, list(map(len, fold_labels)))
    mixtures = [part["mixtures"] for part in parts if "mixtures" in part]
    duplicates = plan.table.samples[np.any([plan.find_duplicates(fold) for fold in folds], axis=0)]
    sources, source_indices = np.unique(plan.nodes, return_inverse=True)
    representatives = find_indistinguishable_groups(plan.table, source_indices, sources, ontology, DEFAULT_CONFIG)
    groups = group_source_paths(ontology, sources, representatives)
    return score_predictions(
        pd.DataFrame(np.vstack([part["estimates"] for part in parts]), labels.index, ontology.paths),
        samples,
        np.array([part["trained"] for part in parts]),
        np.hstack([np.where(values == _MISSING_BOUND, np.nan, values) for values in mixtures]) if mixtures else None,
        np.vstack([part.get("dilutions", np.empty((0, 3))) for part in parts]),
        EvaluationSummary(plan.description, objective, list(duplicates), groups),
    )
