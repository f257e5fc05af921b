"""Fitting an assembly model to a table: select on held-out samples, refit on all, and check the solver."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from ...compute import CPU
from ...data.lineages import is_unassigned
from ...errors import InputError, format_count, format_ids
from ...stats.randomness import create_rng
from ..communities import Communities, TaxonIndexer
from ..covariates import build_design_matrix, check_estimable
from ..limits import DEFAULT_MAX_TAXA, MAX_TRAINING_CELLS, MIN_SAMPLE_COUNT
from .baselines import fit_intercept_model
from .cross_validation import CrossValidation
from .ensemble import add_members, fit_ensemble_members
from .fit_record import FitSummary
from .habitats import AssemblyModel, fit_by_habitat
from .log_linear.regression import Regression
from .methods.base import load_method
from .model import HabitatModel
from .networks.base import get_network_class
from .predictor import Predictor
from .selection import select_hyperparameters, select_method
from .step_count import select_step_count
from .training_data import TrainingSet, merge_clusters
from .training_table import compute_checksum

_SUBSAMPLE_SIZE = 64


def fit_assembly_model(
    communities: Communities,
    groups: pd.Series | None = None,
    habitats: pd.Series | None = None,
    method: str = "auto",
    ensemble_size: int = 0,
    max_taxa: int = DEFAULT_MAX_TAXA,
    seed: int = 0,
    device: torch.device = CPU,
) -> AssemblyModel:
    """Fit a model to each habitat.

    Parameters
    ----------
    communities : Communities
    groups, habitats : Series, optional
        By sample ID. Samples of one group are held out and resampled together.
    method : str
        A key of `METHODS`, or "auto" to select one.
    ensemble_size : int
        The number of members beside the fit to all samples.
    max_taxa : int
        The largest number of taxa to model.
    seed : int
    device : torch.device
    """
    check_estimable(communities.covariates)
    model = fit_by_habitat(
        lambda samples: fit_habitat(samples, groups, method, max_taxa, seed, device), communities, habitats
    )
    if not ensemble_size:
        return model
    return add_members(model, [fit_ensemble_members(model, communities, None, range(ensemble_size), seed, device)])


def fit_habitat(
    all_communities: Communities, groups: pd.Series | None, method: str, max_taxa: int, seed: int, device: torch.device
) -> HabitatModel:
    """Fit the samples of one habitat. `fit_assembly_model` describes the parameters."""
    _check_sample_count(all_communities)
    communities = all_communities.drop_single_taxon_samples()
    group_indices = communities.encode_groups(groups)
    taxa, min_occurrences = _select_taxa(communities, max_taxa)
    indexer = TaxonIndexer(communities, taxa)
    regression = Regression.fit(indexer, group_indices, device=device)
    clusters = regression.correlation.find_clusters()
    # Correlated samples and replicates of one inoculum are held out together, or the error would be optimistic.
    related = communities.compute_assemblage_fingerprints() if communities.has_inoculum else clusters
    fold_groups = merge_clusters(group_indices, related)
    cross_validation = CrossValidation(indexer, fold_groups, regression.covariate_design, seed, device)
    selected = select_method(cross_validation) if method == "auto" else method
    hyperparameters = select_hyperparameters(cross_validation, selected)
    best = max(hyperparameters, key=lambda network: network.weight)  # whose held-out scores are reported

    features = all_communities.features
    unassigned = features[is_unassigned(features)]
    occurrences = communities.present.getnnz(axis=0)[communities.features.get_indexer(taxa)]
    summary = FitSummary(
        method=selected,
        chosen_from=list(
            dict.fromkeys([*cross_validation.evaluated_methods, selected] if method == "auto" else [method])
        ),
        shrinkage=best.regularization_strength,
        training_steps=best.best_step,
        **cross_validation.compute_scores(best.method),
        held_out_by=None if groups is None else str(groups.name),
        covariates=list(communities.covariates),
        seed=seed,
        designed=communities.has_inoculum,
        samples=len(communities),
        one_taxon_samples=len(all_communities) - len(communities),
        modelled_taxa=len(taxa),
        rare_taxa=len(features) - len(unassigned) - len(taxa),
        fewest_occurrences=min_occurrences,
        always_present_taxa=int((occurrences == len(communities)).sum()),
        unassigned=list(unassigned),
        confounded_taxa=list(taxa[regression.find_confounded_taxa()]),
    )
    intercepts, unseen_intercept = fit_intercept_model(communities, np.ones(len(communities), bool))
    # A feature that occurs only in single-taxon samples stays known, so that those samples can be predicted.
    all_intercepts = pd.Series(intercepts, communities.features).reindex(features, fill_value=unseen_intercept)
    model = HabitatModel(
        features=features,
        intercepts=all_intercepts.to_numpy(np.float32),
        unseen_intercept=unseen_intercept,
        modeled_indices=features.get_indexer(taxa),
        method=selected,
        hyperparameters=hyperparameters,
        solver_steps=get_network_class(best.method).solver_steps,
        weights={},
        fit=summary,
        covariates=communities.covariates,
        groups={} if groups is None else communities.table.get_labels(groups).to_dict(),
        clusters=clusters.tolist(),
        training_checksum=compute_checksum(communities),
    )
    data = TrainingSet(indexer, group_indices, intercepts, build_design_matrix(communities.covariates))
    model = load_method(model, device).fit(data, regression, seed)

    subsample = communities.take(create_rng(seed, "probe").permutation(len(communities))[:_SUBSAMPLE_SIZE])
    if any(get_network_class(network.method).is_ode for network in hyperparameters):
        model = replace(model, solver_steps=select_step_count(model, subsample, device))
    responses = Predictor(model, subsample, device).find_strongest_responses()
    return replace(model, diagnostics=replace(cross_validation.build_diagnostics(best.method), strongest=responses))


def _check_sample_count(communities: Communities) -> None:
    usable_samples = communities.samples[communities.richness > 1]
    if len(usable_samples) < MIN_SAMPLE_COUNT:
        raise InputError(
            f"Training needs at least {MIN_SAMPLE_COUNT} samples with two or more taxa, and this table has "
            f"{len(usable_samples)}: {format_ids(usable_samples)}. Add samples; a hundred or more work best."
        )


def _select_taxa(communities: Communities, max_taxa: int) -> tuple[pd.Index, int]:
    """Return the features that are prevalent enough to model, and the minimum occurrence count that this implies."""
    sample_count = len(communities)
    occurrences = communities.present.getnnz(axis=0) * ~is_unassigned(communities.features)
    min_occurrences = int(np.ceil(max(np.clip(sample_count / 50, 3, 8), sample_count / 100)))
    taxon_count = min(max_taxa, int((occurrences >= min_occurrences).sum()))
    if taxon_count < 2:
        raise InputError(
            f"Only {format_count(taxon_count, 'feature')} of {len(occurrences):,} occur in {min_occurrences} or more "
            "samples, so there is nothing to learn from. Add samples, or merge features with `qiime taxa collapse`."
        )
    if sample_count * taxon_count > MAX_TRAINING_CELLS:
        raise InputError(
            f"{sample_count:,} samples by {taxon_count:,} modeled taxa is over the limit of {MAX_TRAINING_CELLS:,} "
            f"values. Set `max_taxa` to {MAX_TRAINING_CELLS // sample_count:,} or less, or fit each habitat separately."
        )
    indices = np.argsort(-occurrences, kind="stable")[:taxon_count]
    if taxon_count == max_taxa:
        min_occurrences = int(occurrences[indices].min())
    return communities.features[np.sort(indices)], min_occurrences
