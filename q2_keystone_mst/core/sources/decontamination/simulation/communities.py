"""Prior distributions of compositions: the samples' native communities, and the reagents' contaminants."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from ....data.tables import get_row_indices, normalize_rows

_MAX_ENTRIES = 2500  # of the real samples of a typical batch, which bounds the time of a training step
_FIRST_SYNTHETIC_ID = 2**32


@dataclass(frozen=True)
class TrainingStudies:
    """Real counts. Each matrix is one study, of shape (n_samples, n_features).

    Attributes
    ----------
    collections : list of list of csr_matrix
        Studies in one collection have the same columns. No column is used by two collections.
    weights : list of float
        The probability of each collection.
    controls : list of csr_matrix
        Negative controls, with the columns of the first collection.
    """

    collections: list[list[sparse.csr_matrix]]
    weights: list[float]
    controls: list[sparse.csr_matrix]


class Compositions(NamedTuple):
    """Relative abundances of shape (n_rows, n_features), and integer feature IDs of shape (n_features,)."""

    abundances: np.ndarray
    feature_ids: np.ndarray


def draw_log_uniform(low: float, high: float, rng: np.random.Generator, size: int | None = None) -> np.ndarray:
    """Draw values whose logarithms are uniform."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def normalize_abundances(abundances: np.ndarray) -> np.ndarray:
    """Scale the last axis to sum to 1. Zeros stay zeros."""
    return abundances / np.maximum(abundances.sum(axis=-1, keepdims=True), 1e-300)


def draw_native_communities(
    studies: TrainingStudies, row_count: int, rng: np.random.Generator
) -> tuple[Compositions, np.ndarray]:
    """Draw the uncontaminated compositions of one batch.

    Returns
    -------
    compositions : Compositions
        At most `row_count` rows, in random order.
    groups : ndarray of int, of shape (n_rows,)
        The sample type of each row. Types differ in biomass.
    """
    compositions, groups = _draw_communities(studies, row_count, rng)
    return _add_bloom(compositions, rng) if rng.random() < 0.2 else compositions, groups


def _add_bloom(compositions: Compositions, rng: np.random.Generator) -> Compositions:
    """Let the most abundant feature dominate to a varying degree, as Cutibacterium does on skin."""
    abundances = compositions.abundances
    fractions = expit(rng.normal(rng.uniform(-2.5, 1), rng.uniform(0.4, 2.2), (len(abundances), 1)))
    is_blooming = np.arange(abundances.shape[1]) == abundances.mean(axis=0).argmax()
    return compositions._replace(abundances=(1 - fractions) * abundances + fractions * is_blooming)


def _draw_communities(
    studies: TrainingStudies, row_count: int, rng: np.random.Generator
) -> tuple[Compositions, np.ndarray]:
    kind = rng.choice(["real", "replicates", "synthetic", "gradient"], p=[0.58, 0.2, 0.16, 0.06])
    group_count = rng.choice([1, 2, 3, 5], p=[0.65, 0.2, 0.1, 0.05])
    groups = rng.choice(group_count, row_count, p=rng.dirichlet(np.full(group_count, 3)))
    if kind == "real":
        return _draw_real_samples(studies, groups, rng)
    if kind == "synthetic":
        return _draw_synthetic_samples(groups, rng), groups
    if kind == "replicates":
        abundances, feature_ids = _draw_base_communities(studies, group_count, rng)
        abundances = abundances[groups]
    else:
        abundances, feature_ids = _draw_base_communities(studies, 2, rng)
        log_odds = rng.normal(rng.normal(0, 1.5), rng.uniform(0.5, 3), row_count)
        abundances = normalize_abundances(np.c_[np.ones(row_count), np.exp(log_odds)]) @ abundances
        groups = np.zeros(row_count, int)
    noise = rng.lognormal(0, rng.uniform(0, 0.8) ** 2, abundances.shape)
    return Compositions(normalize_abundances(abundances * noise), feature_ids), groups


def _to_compositions(counts: sparse.csr_matrix) -> Compositions:
    feature_ids, columns = np.unique(counts.indices, return_inverse=True)
    dense = sparse.csr_matrix((counts.data, columns, counts.indptr), (counts.shape[0], len(feature_ids))).toarray()
    return Compositions(normalize_abundances(dense), feature_ids.astype(np.int64))


def _draw_synthetic_ids(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(_FIRST_SYNTHETIC_ID, 2**62) + np.arange(count)


def _draw_real_samples(
    studies: TrainingStudies, groups: np.ndarray, rng: np.random.Generator
) -> tuple[Compositions, np.ndarray]:
    """Draw each group from one study, without replacement. A small study leaves its group smaller."""
    collection = studies.collections[rng.choice(len(studies.collections), p=studies.weights)]
    parts = []
    for size in np.unique(groups, return_counts=True)[1]:
        candidates = [collection[index] for index in rng.integers(len(collection), size=3)]
        study = next((study for study in candidates if study.shape[0] >= size), candidates[0])
        # Consecutive samples are often from one subject or site.
        window_size = min(study.shape[0], size * rng.choice([1, 2, 100]))
        start = rng.integers(study.shape[0] - window_size + 1)
        parts.append(study[start + rng.permutation(window_size)[:size]])
    counts = sparse.vstack(parts, format="csr")
    groups = np.repeat(np.arange(len(parts)), [part.shape[0] for part in parts])
    max_entries = _MAX_ENTRIES * rng.choice([1, 10], p=[0.92, 0.08])
    if counts.nnz > max_entries and rng.random() < 0.6:  # an abundance filter makes room for more samples
        counts = normalize_rows(counts)
        row_maxima = counts.max(axis=1).toarray()[get_row_indices(counts), 0]
        counts.data *= counts.data >= np.minimum(np.sort(counts.data)[-max_entries], row_maxima / 30)
        counts.eliminate_zeros()
    rows = rng.permutation(len(groups))[: max(4, max_entries * len(groups) // counts.nnz)]
    return _to_compositions(counts[rows]), groups[rows]


def _draw_synthetic_samples(groups: np.ndarray, rng: np.random.Generator) -> Compositions:
    """Draw log-normal abundances with group effects, latent factors and structural zeros."""
    shape = (len(groups), int(draw_log_uniform(3, 300, rng)))
    logs = rng.normal(0, rng.uniform(0.2, 2.5), shape[1]) + rng.normal(0, draw_log_uniform(0.1, 2, rng), shape)
    logs += rng.normal(0, rng.uniform(0, 4), (groups.max() + 1, shape[1]))[groups]
    logs += rng.choice([0, 0.4, 0.8]) * rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1]))
    is_present = rng.random(shape) < rng.choice([1, rng.uniform(0.05, 1)])
    is_present[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] = True
    return Compositions(normalize_abundances(np.exp(logs) * is_present), _draw_synthetic_ids(shape[1], rng))


def _draw_base_communities(studies: TrainingStudies, count: int, rng: np.random.Generator) -> Compositions:
    """Draw real samples, or mock communities of 1 to 30 members with rare sequencing errors."""
    if rng.random() < 0.35:
        abundances, feature_ids = _draw_real_samples(studies, np.arange(count), rng)[0]
        return Compositions(abundances[np.arange(count) % len(abundances)], feature_ids)
    member_count = int(draw_log_uniform(1, 31, rng))
    members = normalize_abundances(rng.lognormal(0, rng.uniform(0, 1.5), (count, member_count)))
    errors = rng.lognormal(np.log(1e-4), 1.5, (count, rng.choice([0, 3, 30])))
    abundances = normalize_abundances(np.c_[members, errors])
    if rng.random() < 0.5:
        abundances = sparse.block_diag(list(abundances[:, None])).toarray()
    return Compositions(abundances, _draw_synthetic_ids(abundances.shape[1], rng))


def draw_contaminants(
    studies: TrainingStudies, native: Compositions, is_control: np.ndarray, rng: np.random.Generator
) -> Compositions:
    """Draw the composition of the contaminants in each tube. Some of their features are also in `native`."""
    kind = rng.choice(["synthetic", "controls", "sample"], p=[0.58, 0.27, 0.15])
    if kind == "synthetic":
        feature_count = int(
            draw_log_uniform(rng.choice([1, 4], p=[0.08, 0.92]), 15, rng) * draw_log_uniform(1, 25, rng)
        )
        abundances = normalize_abundances(rng.lognormal(0, rng.uniform(0.2, 2.2), (1, feature_count)))
        feature_ids = _draw_synthetic_ids(feature_count, rng)
    else:
        candidates = studies.controls if kind == "controls" else studies.collections[0]
        study = candidates[rng.integers(len(candidates))]
        has_real_tubes = kind == "controls" and rng.random() < 0.5
        tube_count = len(is_control) if has_real_tubes else rng.choice([1, 3])
        abundances, feature_ids = _to_compositions(study[rng.integers(study.shape[0], size=tube_count)])
        if has_real_tubes:
            return Compositions(abundances, _share_feature_ids(feature_ids, native, rng))
        abundances = abundances.mean(axis=0, keepdims=True)
    abundances = np.repeat(abundances, len(is_control), axis=0)
    if rng.random() < 0.7:
        abundances = _add_tube_variation(_add_control_bias(abundances, is_control, rng), rng)
    if rng.random() < 0.4:
        sporadic = _draw_sporadic_contaminants(len(is_control), rng)
        fractions = rng.uniform(0, 0.6) * rng.lognormal(0, 0.4, (len(is_control), 1)).clip(max=1.6)
        abundances = normalize_abundances(np.c_[(1 - fractions) * abundances, fractions * sporadic.abundances])
        feature_ids = np.r_[feature_ids, sporadic.feature_ids]
    return Compositions(abundances, _share_feature_ids(feature_ids, native, rng))


def _add_control_bias(abundances: np.ndarray, is_control: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make controls differ from samples: they may skip a reagent, or have contaminants of their own."""
    feature_count = abundances.shape[1]
    factors = np.ones_like(abundances)
    factors[is_control] = rng.lognormal(0, rng.uniform(0, 1.1) ** 2, feature_count)
    # The most abundant feature is in both, so that no tube is empty.
    is_eligible = np.arange(feature_count) != abundances[0].argmax()
    for rows in (is_control, ~is_control):
        is_absent = is_eligible & (rng.random(feature_count) < rng.choice([0, rng.uniform(0, 0.6)]))
        factors[np.ix_(rows, is_absent)] = 0
    return normalize_abundances(abundances * factors)


def _add_tube_variation(abundances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the effects of reagent lots and log-normal noise, and sample each tube's few template molecules."""
    if rng.random() < 0.15:
        lot_effects = rng.lognormal(0, rng.uniform(0.5, 3), (rng.integers(2, 5), abundances.shape[1]))
        abundances = abundances * lot_effects[rng.integers(len(lot_effects), size=len(abundances))]
    abundances = normalize_abundances(abundances * rng.lognormal(0, rng.uniform(0, 1.35) ** 2, abundances.shape))
    molecule_counts = rng.multinomial(int(draw_log_uniform(20, 20_000, rng)), abundances)
    return normalize_abundances(rng.gamma(molecule_counts * rng.uniform(0.7, 4)))


def _draw_sporadic_contaminants(tube_count: int, rng: np.random.Generator) -> Compositions:
    """Draw single molecules from a large pool of features, so that few tubes share any."""
    molecule_count = int(draw_log_uniform(3, min(400, 2500 / tube_count), rng))
    pool = normalize_abundances(rng.lognormal(0, 1, int(molecule_count * draw_log_uniform(2, 30, rng))))
    molecule_counts = rng.multinomial(molecule_count, pool, tube_count)
    molecule_counts = molecule_counts[:, molecule_counts.any(axis=0)]
    abundances = molecule_counts * rng.lognormal(0, rng.uniform(0.5, 1.5), molecule_counts.shape)
    return Compositions(normalize_abundances(abundances), _draw_synthetic_ids(abundances.shape[1], rng))


def _share_feature_ids(feature_ids: np.ndarray, native: Compositions, rng: np.random.Generator) -> np.ndarray:
    """Give a random fraction of the contaminants the IDs of native features."""
    is_shared = rng.random(len(feature_ids)) < rng.choice([0, rng.uniform(0, 0.15), rng.uniform(0, 0.6)])
    is_shared &= np.cumsum(is_shared) <= len(native.feature_ids) // 2
    # The largest of log weights plus Gumbel noise are a weighted draw without replacement.
    log_weights = rng.uniform(0, 0.8) * np.log(native.abundances.mean(axis=0) + 1e-12)
    order = np.argsort(-log_weights - rng.gumbel(size=len(log_weights)))
    feature_ids = feature_ids.copy()
    feature_ids[is_shared] = rng.permutation(native.feature_ids[order[: is_shared.sum()]])
    return feature_ids
