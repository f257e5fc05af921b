"""Cross-validation of each network's regularization strength, with early stopping."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import TypedDict

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from ...compute import show_progress, split_range, to_tensor
from ...data.compositions import compute_bray_curtis
from ...stats.randomness import assign_folds, create_rng
from ..communities import ABSENT_LOGIT, TaxonIndexer, gather_padded
from ..config import TRAINING
from ..covariates import build_design_matrix
from .baselines import compute_nearest_neighbor_errors, fit_intercept_model
from .fit_record import Diagnostics
from .log_linear.regression import Regression
from .networks.base import Weights, get_network_class
from .networks.effect_scales import compute_effect_scales
from .networks.training import Member, count_concurrent_members, to_composition, train_network
from .registry import COVARIATE_WEIGHTS, NO_INTERACTIONS

_FOLD_COUNT = 5
# Folds are used until this many samples and groups have been held out.
_MIN_HELD_OUT_SAMPLES = 150
_MIN_HELD_OUT_GROUPS = 20
_MAX_FOLD_SAMPLES = 1000
_MIN_IMPROVEMENT_RATIO = 0.998
_ALPHA = 0.01  # strict, because samples that share a fold's model are not quite independent
_PLOTTED_POINT_COUNT = 2000


@dataclass(frozen=True)
class Candidate:
    """A network at one regularization strength and one training step."""

    method: str
    regularization_strength: float
    step: int
    errors: np.ndarray  # (n_held_out,) Bray-Curtis

    @property
    def error(self) -> float:
        """The mean held-out error."""
        return float(self.errors.mean())


class HeldOutScores(TypedDict):
    """The fields of `FitSummary` that cross-validation gives."""

    held_out_method: str
    held_out_samples: int
    held_out_error: float
    no_interaction_error: float
    nearest_assemblage_error: float
    p_value: float
    beats_no_interactions: bool


class _Fold:
    """One split, with its held-out samples as tensors."""

    def __init__(
        self,
        indexer: TaxonIndexer,
        groups: np.ndarray,
        is_training: np.ndarray,
        held_out: np.ndarray,
        device: torch.device,
    ) -> None:
        communities = indexer.communities
        self.is_training = is_training
        self.held_out = held_out
        self._indexer = indexer
        self._groups = groups
        self._intercepts = fit_intercept_model(communities, is_training)[0]
        self._present = to_tensor(indexer.to_sparse(communities.present.data)[held_out].toarray()[:, :-1], device)
        rare = indexer.get_nonzero_indices(held_out)[1]
        rare_logits = np.where(rare >= 0, self._intercepts[communities.columns[rare]], ABSENT_LOGIT)
        self._rare_logits = to_tensor(rare_logits, device)
        modeled = indexer.to_sparse(communities.observed)[held_out].toarray()[:, :-1]
        self.observed = to_tensor(np.hstack([modeled, gather_padded(communities.observed, rare, 0)]), device)

    def predict(self, method: str, weights: Weights, design: np.ndarray) -> Tensor:
        network = get_network_class(method)
        logits = network.compute_logits(weights, self._present[None], network.solver_steps)
        if COVARIATE_WEIGHTS in weights:
            logits = logits + to_tensor(design[self.held_out], logits.device) @ weights[COVARIATE_WEIGHTS]
        return to_composition(logits, self._rare_logits)

    def build_member(self, method: str, regularization_strength: float) -> Member:
        uses_scales = get_network_class(method).uses_effect_scales
        effect_scales = self._effect_scales if uses_scales else np.ones(self._indexer.taxon_count)
        return Member("all", self.is_training.astype(float), regularization_strength, self._intercepts, effect_scales)

    @cached_property
    def _effect_scales(self) -> np.ndarray:
        indexer = TaxonIndexer(self._indexer.communities.take(self.is_training), self._indexer.taxa)
        groups = np.unique(self._groups[self.is_training], return_inverse=True)[1]
        return compute_effect_scales(Regression.fit(indexer, groups, device=self.observed.device))


class CrossValidation:
    """The errors of all candidates on the same held-out samples. A network is trained when it is first needed.

    Parameters
    ----------
    indexer : TaxonIndexer
    groups : ndarray of shape (n_samples,)
        Samples of one group are held out together.
    baseline_design : ndarray of shape (n_samples, n_terms)
        The covariate terms of the model with no interactions.
    seed : int
    device : torch.device
    """

    def __init__(
        self, indexer: TaxonIndexer, groups: np.ndarray, baseline_design: np.ndarray, seed: int, device: torch.device
    ) -> None:
        self.indexer = indexer
        self._baseline_design = baseline_design
        self._seed = seed
        self._device = device
        rng = create_rng(seed, "held-out")
        fold_indices = assign_folds(groups, _FOLD_COUNT, rng)
        self._folds: list[_Fold] = []
        self._held_out = np.empty(0, int)
        for fold_index in range(fold_indices.max() + 1):
            rows = np.sort(rng.permutation(np.flatnonzero(fold_indices == fold_index))[:_MAX_FOLD_SAMPLES])
            self._folds.append(_Fold(indexer, groups, fold_indices != fold_index, rows, device))
            self._held_out = np.concatenate([self._held_out, rows])
            group_ids, self._held_out_groups = np.unique(groups[self._held_out], return_inverse=True)
            if len(self._held_out) >= _MIN_HELD_OUT_SAMPLES and len(group_ids) >= _MIN_HELD_OUT_GROUPS:
                break
        self.evaluated_methods: dict[str, None] = {}  # an ordered set
        self._candidates: list[Candidate] = []
        self._best_predictions: dict[str, list[Tensor]] = {}

    def find_best(self, method: str) -> Candidate:
        """Return the candidate of `method` with the lowest held-out error."""
        if method not in self._best_predictions:
            self.evaluated_methods[method] = None
            strengths = self._get_strengths(method)
            chunk_size = count_concurrent_members(self.indexer, self._device) // len(self._folds)
            best_error = np.inf
            for chunk in show_progress(split_range(len(strengths), chunk_size), f"Trying {method}"):
                for candidate, predictions in self._iterate_candidates(method, self._folds, strengths[chunk]):
                    self._candidates.append(candidate)
                    if candidate.error < best_error:
                        best_error = candidate.error
                        self._best_predictions[method] = predictions
        return self._select_candidate(method, np.ones(len(self._held_out), bool))

    def is_competitive(self, method: str, baseline: Candidate) -> bool:
        """Return whether `method`, at its middle regularization strength, beats `baseline` on the first fold."""
        self.evaluated_methods[method] = None
        baseline_error = baseline.errors[: len(self._folds[0].held_out)].mean()
        candidates = self._iterate_candidates(method, self._folds[:1], (median_low(self._get_strengths(method)),))
        return any(candidate.error < baseline_error for candidate, _ in candidates)

    def compute_scores(self, method: str) -> HeldOutScores:
        """Compare the held-out error of `method` with that of a model with the same covariates and no interactions."""
        communities = self.indexer.communities
        errors = self._compute_unbiased_errors(method)
        has_covariates = communities.covariates.shape[1] > 0
        baseline = self._compute_unbiased_errors(NO_INTERACTIONS) if has_covariates else self._candidates[0].errors
        gains = np.bincount(self._held_out_groups, baseline - errors) / np.bincount(self._held_out_groups)
        p_value = stats.ttest_1samp(gains, 0, alternative="greater").pvalue if gains.std() > 1e-7 else 1.0
        neighbor_errors = [
            compute_nearest_neighbor_errors(communities, fold.is_training, fold.held_out) for fold in self._folds
        ]
        is_better = p_value < _ALPHA and errors.mean() < baseline.mean() and self.find_best(method).step > 0
        return HeldOutScores(
            held_out_method=method,
            held_out_samples=len(errors),
            held_out_error=float(errors.mean()),
            no_interaction_error=float(baseline.mean()),
            nearest_assemblage_error=float(np.concatenate(neighbor_errors).mean()),
            p_value=float(p_value),
            beats_no_interactions=bool(is_better),
        )

    def build_diagnostics(self, method: str) -> Diagnostics:
        """Return all learning curves, and a subsample of the best held-out predictions of `method`."""
        predicted = torch.cat([prediction.ravel() for prediction in self._best_predictions[method]]).cpu().numpy()
        observed = torch.cat([fold.observed.ravel() for fold in self._folds]).cpu().numpy()
        plotted = create_rng(self._seed, "plot").permutation(np.flatnonzero(observed > 0))[:_PLOTTED_POINT_COUNT]
        return Diagnostics(
            curves=[
                (candidate.method, candidate.regularization_strength, candidate.step, round(candidate.error, 6))
                for candidate in self._candidates
            ],
            predicted=[float(f"{value:.4g}") for value in predicted[plotted]],
            observed=[float(f"{value:.4g}") for value in observed[plotted]],
            held_out=list(self.indexer.communities.samples[self._held_out]),
        )

    def _iterate_candidates(
        self, method: str, folds: list[_Fold], strengths: tuple[float, ...]
    ) -> Iterator[tuple[Candidate, list[Tensor]]]:
        """Train `folds` at `strengths` together, and yield each checkpoint and its predictions until early stopping."""
        covariates = self.indexer.communities.covariates
        design = self._baseline_design if method == NO_INTERACTIONS else build_design_matrix(covariates)
        members = [fold.build_member(method, strength) for fold in folds for strength in strengths]
        has_absences = self.indexer.modeled_counts.min() < self.indexer.taxon_count
        reference_error = np.inf
        improvement_step = 0
        for step, weights in train_network(method, self.indexer, design, members, self._seed, self._device):
            predictions = [
                fold.predict(method, {key: array[chunk] for key, array in weights.items()}, design)
                for fold, chunk in zip(folds, split_range(len(members), len(strengths)))
            ]
            fold_errors = map(compute_bray_curtis, predictions, [fold.observed for fold in folds])
            # A member that diverged gets the largest possible error, so it is never chosen.
            errors = torch.cat(list(fold_errors), 1).nan_to_num(1.0).cpu().numpy().astype(float)
            for index, strength in enumerate(strengths):
                candidate = Candidate(method, strength, step, errors[index])
                if candidate.error < reference_error * _MIN_IMPROVEMENT_RATIO:
                    reference_error = candidate.error
                    improvement_step = step
                yield candidate, [prediction[index] for prediction in predictions]
            has_plateaued = step - improvement_step >= TRAINING.early_stopping_steps
            if not has_absences or (has_plateaued and not self.indexer.communities.has_inoculum):
                return

    def _get_strengths(self, method: str) -> tuple[float, ...]:
        return get_network_class(method).get_schedule(self.indexer.taxon_count).regularization_strengths

    def _select_candidate(self, method: str, sample_mask: np.ndarray) -> Candidate:
        """Return the earliest candidate within rounding of the best, so that no interactions win a tie."""
        candidates = [candidate for candidate in self._candidates if candidate.method == method]
        errors = np.array([candidate.errors[sample_mask].mean() for candidate in candidates])
        return candidates[int(np.argmax(errors <= errors.min() + 1e-6))]

    def _compute_unbiased_errors(self, method: str) -> np.ndarray:
        """Return each held-out sample's error under the candidate that the other samples select."""
        self.find_best(method)
        fold_indices = assign_folds(self._held_out_groups, _FOLD_COUNT, create_rng(self._seed, "cross-selection"))
        errors = np.empty(len(fold_indices))
        for fold_index in np.unique(fold_indices):
            in_fold = fold_indices == fold_index
            errors[in_fold] = self._select_candidate(method, ~in_fold).errors[in_fold]
        return errors
