"""Fitting of a source model, and its calibration by cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from msgspec import structs

from ..compute import CPU
from ..data.tables import Table, get_optional_index
from ..errors import InputError, format_ids
from ..stats.groups import encode_sample_groups
from ..stats.randomness import create_rng
from .classifier.feature_selection import get_candidate_columns, select_abundant_columns, select_features
from .classifier.network import Classifier, compute_network_inputs
from .classifier.recalibration import fit_inverse_temperature
from .classifier.training import TrainingSet, compute_sample_weights, train_network
from .classifier.transfer import transfer_input_layer
from .config import DEFAULT_CONFIG, SourceConfig
from .digests import compute_digests
from .features.encoder import FeatureEncoder
from .folds import generate_test_masks
from .mixtures import draw_mixture_reads, draw_mixture_weights
from .model import SourceModel
from .ontology.tree import Ontology
from .records import TrainingSummary
from .tracking import append_unknown
from .unmixing.calibration import HIGH_DEPTH, LOW_DEPTH, MixtureEstimates, fit_error_model
from .unmixing.look_alikes import find_indistinguishable_groups
from .unmixing.pooling import assign_pools
from .unmixing.profiles import build_group_mean_matrix, build_profiles
from .unmixing.unmixer import Unmixer


@dataclass(frozen=True)
class FitOptions:
    """Options of `fit_source_model`.

    Attributes
    ----------
    objective : {"mixture", "classification"}
    feature_selection : bool
        Whether to select the network's inputs with a random forest.
    pretrained : SourceModel or None
        The model whose input layer initialises the network.
    """

    objective: str = "mixture"
    feature_selection: bool = False
    seed: int = 0
    pretrained: SourceModel | None = None
    config: SourceConfig = DEFAULT_CONFIG


@dataclass(frozen=True)
class _Dataset:
    table: Table
    taxonomy: pd.Series | None
    ontology: Ontology
    sources: np.ndarray  # (n_sources,), ontology nodes
    representative_indices: np.ndarray  # (n_sources,)
    labels: np.ndarray  # (n_samples,), source indices
    groups: np.ndarray  # (n_samples,)

    def take(self, rows: np.ndarray) -> _Dataset:
        return replace(self, table=self.table.take(rows), labels=self.labels[rows], groups=self.groups[rows])


def fit_source_model(
    table: Table,
    ontology: Ontology,
    biomes: pd.Series,
    taxonomy: pd.Series | None = None,
    groups: pd.Series | None = None,
    options: FitOptions | None = None,
    device: torch.device = CPU,
) -> SourceModel:
    """Fit a source model to all samples, and calibrate it by cross-validation.

    Parameters
    ----------
    table : Table
        The source samples.
    ontology : Ontology
    biomes : Series
        Labels by sample ID.
    taxonomy : Series, optional
        Lineages by feature ID.
    groups : Series, optional
        Studies or subjects by sample ID. They weight the samples, and are held out whole.
    options : FitOptions, optional
    device : torch.device

    Returns
    -------
    SourceModel
    """
    options = options or FitOptions()
    biomes = table.get_labels(biomes)
    table.check_orientation(features=get_optional_index(taxonomy))
    nodes = ontology.find_nodes(biomes)
    if not nodes.all():
        raise InputError(
            f"Samples {format_ids(table.samples[nodes == 0])} are labelled with the root alone, which is not a source. "
            "Give them a biome, or filter them out."
        )
    sources, labels = np.unique(nodes, return_inverse=True)
    representatives = find_indistinguishable_groups(table, labels, sources, ontology, options.config)
    data = _Dataset(table, taxonomy, ontology, sources, representatives, labels, encode_sample_groups(table, groups))
    model = _calibrate(_fit_uncalibrated(data, options, device), data, options, device)
    group_column = None if groups is None else str(groups.name)
    corrections = ontology.find_spelling_corrections(biomes)
    summary = structs.replace(model.summary, group_column=group_column, spelling_corrections=corrections)
    return replace(model, summary=summary)


def _fit_uncalibrated(data: _Dataset, options: FitOptions, device: torch.device) -> SourceModel:
    """Fit the encoder, the network and the profiles."""
    table = data.table
    config = options.config
    rng = create_rng(options.seed, "source model", len(table))
    pools = assign_pools(table, data.labels, config)
    encoder = FeatureEncoder.fit(table, data.taxonomy, pools, config)

    weights = compute_sample_weights(data.labels, data.groups, config)
    is_matched = encoder.training_matching.matched
    clade_matrix = encoder.build_clade_matrix(encoder.training_matching)
    inputs = compute_network_inputs(table.relative_abundances, is_matched, clade_matrix)
    candidates = get_candidate_columns(encoder)
    if options.feature_selection:
        candidates = select_features(encoder, inputs, data.labels, options.seed)
    columns = select_abundant_columns(inputs, weights, candidates, config.max_network_inputs)
    input_layer = {} if options.pretrained is None else transfer_input_layer(options.pretrained, encoder, columns)
    training_set = TrainingSet(inputs[:, columns], data.labels, weights, int((columns < len(encoder.taxa)).sum()))
    del inputs
    network = train_network(training_set, data.ontology, data.sources, input_layer, rng, config, device)

    labels = data.labels.copy()
    is_internal = ~data.ontology.is_terminal(data.sources)[labels]
    if is_internal.any():
        # A pool with an internal label is assigned to the most probable source at or below that label. It is assigned
        # whole, so that no profile has fewer samples than the pool.
        classifier = Classifier(network, clade_matrix[:, columns], is_matched)
        is_descendant = data.ontology.ancestry[np.ix_(data.sources, data.sources[labels[is_internal]])].T
        probabilities = classifier.predict_probabilities(table.values[is_internal]) * is_descendant
        pool_means = build_group_mean_matrix(pools[is_internal], pools.max() + 1) @ probabilities
        labels[is_internal] = pool_means.argmax(axis=1)[pools[is_internal]]
    paths = data.ontology.paths[data.sources]
    summary = TrainingSummary(
        dict(zip(paths, np.bincount(data.labels).tolist())),
        dict(zip(paths, np.bincount(data.labels, table.read_counts).tolist())),
        options.seed,
        options.feature_selection,
        transferred=options.pretrained is not None,
    )
    return SourceModel(
        data.ontology,
        options.objective,
        encoder,
        data.sources,
        columns,
        network.get_weights(),
        build_profiles(table, encoder, labels, len(data.sources), pools, data.groups, config),
        data.representative_indices,
        None,
        summary,
        compute_digests(table, labels),
    )


def _calibrate(model: SourceModel, data: _Dataset, options: FitOptions, device: torch.device) -> SourceModel:
    """Add the held-out accuracy, inverse temperature and error model to `model`, if any sample can be held out."""
    config = options.config
    rng = create_rng(options.seed, "calibration")
    is_terminal = data.ontology.is_terminal(data.sources)
    is_testable = is_terminal[data.labels]
    # Proportions depend little on the network, so the folds train for half the steps.
    fold_options = replace(options, config=replace(config, steps_per_sqrt_sample=config.steps_per_sqrt_sample / 2))
    true_labels: list[int] = []
    predicted_labels: list[int] = []
    probabilities = []
    mixture_estimates = []
    for is_test in generate_test_masks(data.labels, data.groups, rng):
        if not (is_test & is_testable).any():
            continue
        training_rows = _subsample_rows(~is_test, data.labels, config.max_fold_training_samples, rng)
        fold_model = _fit_uncalibrated(data.take(training_rows), fold_options, device)
        test_rows = rng.permutation(np.flatnonzero(is_test & is_testable))[: 3 * config.held_out_sample_count]
        test = data.take(np.sort(test_rows))
        matching = fold_model.encoder.match(test.table.features, data.taxonomy)
        scores = Classifier.from_model(fold_model, matching, device).predict_probabilities(test.table.values)
        probabilities.append(scores)
        if options.objective == "mixture":
            scores = Unmixer(fold_model, matching, config, device).predict_proportions(test.table)
            fraction = min(1, len(test.table) / min(config.held_out_sample_count, is_testable.sum()))
            mixture_count = int(fraction * config.calibration_mixtures) + 1
            mixture_estimates.append(_estimate_mixtures(fold_model, test, mixture_count, rng, config, device))
        true_labels.extend(test.labels)
        predicted_labels.extend(scores.argmax(axis=1))
        if len(true_labels) >= config.held_out_sample_count:
            break
    if not true_labels:
        return model
    terminal_labels = np.searchsorted(np.flatnonzero(is_terminal), true_labels)
    summary = structs.replace(
        model.summary,
        held_out_sample_count=len(true_labels),
        top1=float(np.equal(predicted_labels, true_labels).mean()),
        inverse_temperature=fit_inverse_temperature(np.vstack(probabilities)[:, is_terminal], terminal_labels),
        chance_top1=float(np.bincount(true_labels).max() / len(true_labels)),
    )
    if mixture_estimates:
        estimates = MixtureEstimates.join(mixture_estimates)
        error_model = fit_error_model(estimates, len(true_labels), data.representative_indices, config)
        model = replace(model, error_model=error_model)
    return replace(model, summary=summary)


def _subsample_rows(mask: np.ndarray, labels: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Select up to `max_count` of the rows in `mask`, subsampling the most frequent `labels` first."""
    rows = rng.permutation(np.flatnonzero(mask))
    rank_in_label = pd.Series(rows).groupby(labels[rows]).cumcount().to_numpy()
    return np.sort(rows[np.argsort(rank_in_label, kind="stable")[:max_count]])


def _estimate_mixtures(
    model: SourceModel, test: _Dataset, count: int, rng: np.random.Generator, config: SourceConfig, device: torch.device
) -> MixtureEstimates:
    """Unmix `count` mixtures of the `test` samples, at a high and a low sequencing depth."""
    weights = draw_mixture_weights(test.labels, count, rng, min_source_count=1)
    estimates = []
    for depth in (HIGH_DEPTH, LOW_DEPTH):
        table = draw_mixture_reads(test.table, weights, depth, rng)
        unmixer = Unmixer(model, model.encoder.match(table.features, test.taxonomy), config, device)
        estimates.append(append_unknown(unmixer.predict_proportions(table)))
    return MixtureEstimates(weights @ np.eye(len(model.sources) + 1)[test.labels], *estimates)
