"""The generative model of a batch: contamination levels, cross-contamination and sequencing.

A sample is ``(1 - level) * native + level * contaminants``. A negative control is
``(1 - leak) * contaminants + leak * samples``. Every parameter is drawn anew for each batch.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from scipy.stats import rankdata

from ....data.tables import build_indicator_matrix, get_row_indices, normalize_rows
from ..batch import MAX_CONTROLS, MAX_SAMPLES, Batch
from .communities import (
    TrainingStudies,
    draw_contaminants,
    draw_log_uniform,
    draw_native_communities,
    normalize_abundances,
)

_UNSEQUENCED_SAMPLES = 2  # of the same study, which can leak into a control but are not in the table


class SimulatedBatch(NamedTuple):
    """A batch, and the fraction of each entry's reads that are reagent contaminants, of shape (n_entries,)."""

    batch: Batch
    contaminant_fractions: np.ndarray


def simulate_batch(studies: TrainingStudies, rng: np.random.Generator) -> SimulatedBatch:
    """Draw a batch from the generative model."""
    requested_count = int(draw_log_uniform(rng.choice([1, 6], p=[0.15, 0.85]), MAX_SAMPLES + 1, rng))
    control_count = int(draw_log_uniform(1, rng.choice([2, 11, MAX_CONTROLS + 1], p=[0.25, 0.6, 0.15]), rng))
    communities, groups = draw_native_communities(studies, requested_count + _UNSEQUENCED_SAMPLES, rng)
    sample_count = max(1, len(groups) - _UNSEQUENCED_SAMPLES)
    is_control = np.arange(sample_count + control_count) >= sample_count
    reagents = draw_contaminants(studies, communities, is_control, rng)

    feature_ids, columns = np.unique(np.r_[communities.feature_ids, reagents.feature_ids], return_inverse=True)
    to_columns = build_indicator_matrix(columns, len(feature_ids))
    pure = communities.abundances @ to_columns[: len(communities.feature_ids)]
    contaminants = reagents.abundances @ to_columns[len(communities.feature_ids) :]

    log_biomass = _draw_log_biomass(groups[:sample_count], rng)
    if rng.random() < 0.12:
        log_biomass = _confound_biomass(log_biomass, pure[:sample_count], rng)
    levels = _draw_levels(log_biomass, rng)
    leaks, origin_levels, adjacency = _draw_cross_contamination(pure, levels, control_count, rng)
    leak_fractions = _draw_leak_fractions(control_count, bool(levels.any()), rng)
    if rng.random() < 0.8:  # the leak brings its sample's contaminants along
        leak_fractions *= 1 - origin_levels
    row_levels = np.r_[levels, 1 - leak_fractions][:, None]
    contaminants *= row_levels
    abundances = (1 - row_levels) * np.r_[pure[:sample_count], leaks] + contaminants

    depths = _draw_depths(log_biomass, levels, control_count, rng)
    counts = _draw_counts(abundances, depths, rng)
    entries = (get_row_indices(counts), counts.indices)
    concentrations = _draw_concentrations(log_biomass, control_count, rng)
    batch = Batch(counts, is_control, concentrations, normalize_rows(adjacency) @ normalize_rows(counts))
    return SimulatedBatch(batch.select_rows(np.arange(len(depths))), contaminants[entries] / abundances[entries])


def _draw_log_biomass(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the log ratio of each sample's native DNA to the reagents' DNA."""
    sample_count = len(groups)
    kind = rng.choice(["log-normal", "uniform", "dilutions", "constant"], p=[0.45, 0.27, 0.23, 0.05])
    if kind == "uniform":
        return -logit(rng.uniform(1e-3, 1, sample_count) * rng.uniform(0.15, 1) ** 2)
    if kind == "constant":
        return np.full(sample_count, rng.uniform(-0.5, 5))
    if kind == "dilutions":
        steps = np.linspace(rng.uniform(-3.5, 2), rng.uniform(3, 9), min(sample_count, rng.integers(4, 11)))
        return rng.permutation(np.resize(steps, sample_count)) + rng.normal(0, rng.uniform(0, 0.6), sample_count)
    group_effects = rng.normal(0, rng.uniform(0, 3), groups.max() + 1)[groups]
    log_biomass = rng.uniform(0, 7) + group_effects + rng.normal(0, rng.uniform(0.2, 2.2), sample_count)
    return log_biomass.clip(min=-5)


def _confound_biomass(log_biomass: np.ndarray, pure: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Reorder `log_biomass` so that it rises with an abundant native feature, as when that feature blooms."""
    feature = rng.choice(pure.shape[1], p=normalize_abundances(pure.mean(axis=0) ** 2))
    scores = rankdata(pure[:, feature]) / len(pure) + rng.normal(0, rng.uniform(0.05, 0.4), len(pure))
    return np.sort(log_biomass)[scores.argsort().argsort()]


def _draw_levels(log_biomass: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw each sample's contaminant fraction. Some batches have none, and some have it in only some samples."""
    contaminated_fraction = rng.choice([0, rng.uniform(0.3, 1), 1], p=[0.36, 0.04, 0.6])
    return expit(-log_biomass) * (rng.random(len(log_biomass)) < contaminated_fraction)


def _draw_cross_contamination(
    pure: np.ndarray, levels: np.ndarray, control_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, sparse.csr_matrix]:
    """Draw the composition of the native DNA in each control, the level of its origin, and the adjacent wells.

    The rows of `pure` after those of `levels` are samples that are not in the table.
    """
    sample_count = len(levels)
    adjacency = np.zeros((sample_count + control_count,) * 2)
    origins = np.zeros((control_count, len(pure)))
    kind_names = ["one well", "several wells", "another batch", "index hopping", "one feature"]
    kinds = rng.choice(kind_names, control_count, p=rng.dirichlet([0.4, 0.08, 0.3, 0.08, 0.2]))
    for index, kind in enumerate(kinds):
        wells = rng.permutation(sample_count)[: rng.integers(2, 9)]
        adjacency[sample_count + index, wells] = 1
        if rng.random() < 0.15:  # DNA can also travel farther
            wells = rng.permutation(sample_count)[: len(wells)]
        if kind == "one well":
            origins[index, wells[0]] = 1
        elif kind == "several wells":
            origins[index, wells] = rng.dirichlet(np.ones(len(wells)))
        elif kind == "another batch":
            origins[index, -1 - rng.integers(min(len(pure), _UNSEQUENCED_SAMPLES))] = 1
        else:
            origins[index, :sample_count] = 1 / sample_count
    leaks = origins @ pure
    feature_probabilities = normalize_abundances(pure[:sample_count].mean(axis=0) ** rng.choice([1, 4, 20]))
    leaks[kinds == "one feature"] = rng.multinomial(1, feature_probabilities)
    if rng.random() < 0.4:  # few molecules, amplified
        leaks = rng.multinomial(int(draw_log_uniform(3, 1000, rng)), normalize_abundances(leaks))
        leaks = rng.gamma(leaks * draw_log_uniform(1, 100, rng))
    has_wells = rng.random() < 0.25
    return normalize_abundances(leaks), origins[:, :sample_count] @ levels, sparse.csr_matrix(adjacency * has_wells)


def _draw_leak_fractions(control_count: int, is_contaminated: bool, rng: np.random.Generator) -> np.ndarray:
    """Draw the fraction of each control that came from samples.

    Controls with nothing but native DNA do the most harm beside clean samples, so more of those batches have them.
    """
    extent = rng.choice(["none", "partial", "total"], p=[0.35, 0.63, 0.02] if is_contaminated else [0.17, 0.2, 0.63])
    if extent == "partial":
        return expit(rng.normal(rng.uniform(-4, 3), rng.uniform(0, 1.6) ** 2, control_count))
    return np.full(control_count, float(extent == "total"))


def _draw_depths(
    log_biomass: np.ndarray, levels: np.ndarray, control_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw each row's reads. Libraries may be pooled in equal amounts, or yield reads by their biomass."""
    sample_count = len(levels)
    median_depth = draw_log_uniform(800, 200_000, rng)
    kind = rng.choice(["equal", "independent", "by biomass", "added contaminants"], p=[0.15, 0.45, 0.3, 0.1])
    depths = median_depth * rng.lognormal(0, 0 if kind == "equal" else rng.uniform(0.05, 0.9), sample_count)
    if kind == "by biomass":
        saturation = np.quantile(log_biomass, rng.uniform(0.3, 1))
        is_affected = rng.random(sample_count) < rng.choice([0.5, 1, 1])
        depths *= np.exp(rng.uniform(0.1, 1) * np.minimum(log_biomass - saturation, 0) * is_affected)
    elif kind == "added contaminants":
        depths /= np.maximum(1 - levels, 0.1)
    control_depths = draw_log_uniform(rng.choice([10, 500]), rng.choice([5000, 200_000]), rng)
    control_depths *= rng.lognormal(0, rng.choice([0, rng.uniform(0, 2.5)], p=[0.25, 0.75]), control_count)
    return np.r_[depths, control_depths].clip(1, 2e6).astype(int)


def _draw_counts(abundances: np.ndarray, depths: np.ndarray, rng: np.random.Generator) -> sparse.csr_matrix:
    """Draw multinomial reads, and apply the processing that a table may have had."""
    counts = rng.multinomial(depths, normalize_abundances(abundances)) * (abundances > 0)
    processing = rng.choice(["none", "denoised", "relative", "noiseless"], p=[0.65, 0.25, 0.07, 0.03])
    if processing == "noiseless":
        counts = np.round(depths[:, None] * abundances)
    elif processing == "denoised":
        counts *= counts >= rng.integers(2, 8)
    is_empty = ~counts.any(axis=1)
    counts[is_empty, abundances[is_empty].argmax(axis=1)] = 1
    if processing == "relative":  # `Table.read_counts` takes the rarest feature for one read
        counts = counts / np.where(counts > 0, counts, np.inf).min(axis=1, keepdims=True)
    return sparse.csr_matrix(counts, dtype=float)


def _draw_concentrations(log_biomass: np.ndarray, control_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw measured DNA concentrations, which may be missing, noisy, censored or uninformative."""
    sample_count = len(log_biomass)
    kind = rng.choice(["none", "total DNA", "native DNA", "uninformative"], p=[0.62, 0.24, 0.1, 0.04])
    logs = np.logaddexp(log_biomass, 0) if kind == "total DNA" else log_biomass
    logs = logs + rng.normal(0, rng.uniform(0, 1), sample_count)
    if kind == "uninformative":
        logs = rng.permutation(logs)
    if rng.random() < 0.2:
        logs = np.maximum(logs, np.quantile(logs, rng.uniform(0, 0.5)))
    missing_fraction = 1 if kind == "none" else rng.choice([0, 0.2], p=[0.85, 0.15])
    logs[rng.random(sample_count) < missing_fraction] = np.nan
    return np.r_[np.exp(logs), np.full(control_count, np.nan)]
