"""Baseline methods, implemented from their papers."""

import numpy as np
from scipy import sparse, stats
from scipy.special import xlogy

from q2_keystone_mst.core.data.compositions import compute_bray_curtis


def _normalize_rows(values: np.ndarray, min_total: float) -> np.ndarray:
    return values / values.sum(axis=1, keepdims=True).clip(min_total)


def compute_sparcc(
    counts: np.ndarray, rng: np.random.Generator, draw_count: int = 20, exclusion_count: int = 10
) -> np.ndarray:
    """Compute SparCC's (n_taxa, n_taxa) correlations (Friedman and Alm 2012).

    The result is the median over Dirichlet draws, in each of which the most correlated pairs are excluded in turn.
    """
    estimates = []
    for _ in range(draw_count):
        covariance = np.cov(np.log(rng.gamma(counts + 1)).T)
        variation = np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance
        is_included = ~np.eye(counts.shape[1], dtype=bool)
        for _ in range(exclusion_count + 1):
            coefficients = is_included + np.diag(is_included.sum(axis=1))
            variance = np.linalg.solve(coefficients, (variation * is_included).sum(axis=1)).clip(1e-9)
            correlation = (variance[:, None] + variance - variation) / (2 * np.sqrt(np.outer(variance, variance)))
            row, column = np.unravel_index(np.abs(correlation * is_included).argmax(), is_included.shape)
            is_included[[row, column], [column, row]] = False
        estimates.append(correlation)
    return np.median(estimates, axis=0)


def fit_mixture_weights(sources: np.ndarray, sinks: np.ndarray, iteration_count: int = 200) -> np.ndarray:
    """Fit FEAST-style (n_sinks, n_sources) mixture weights by expectation-maximisation, with `sources` fixed."""
    sources = sources.astype(np.float32) + 1e-8
    sinks = sinks.astype(np.float32)
    weights = np.full((len(sinks), len(sources)), 1 / len(sources), np.float32)
    for _ in range(iteration_count):
        weights = weights * ((sinks / (weights @ sources)) @ sources.T) + 1e-15
    return weights


def unmix_square_roots(sources: np.ndarray, sinks: np.ndarray, iteration_count: int = 30) -> np.ndarray:
    """Fit mixture weights to square roots, and assign the sinks' reads by them, as (n_sinks, n_sources) proportions."""
    source_roots = _normalize_rows(np.sqrt(sources), 1e-9)
    sink_roots = _normalize_rows(np.sqrt(sinks), 1e-9)
    weights = fit_mixture_weights(source_roots, sink_roots, iteration_count)
    return weights * ((sinks / (weights @ source_roots + 1e-12)) @ source_roots.T)


def compute_decontam_prevalence_scores(controls: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Compute decontam's prevalence score of each feature (Davis et al. 2018). A low one marks a contaminant.

    It is a one-sided test of presence in controls against samples: chi-squared with Yates' correction, or Fisher's
    mid-p where an expected count is under 5. It is NaN for a feature in fewer than two rows.
    """
    row_count = len(controls) + len(samples)
    control_occurrences = (controls > 0).sum(axis=0)
    occurrences = control_occurrences + (samples > 0).sum(axis=0)
    null_distribution = stats.hypergeom(row_count, occurrences, len(controls))
    mid_p = null_distribution.sf(control_occurrences) + null_distribution.pmf(control_occurrences) / 2
    excess = control_occurrences - occurrences * len(controls) / row_count
    variances = occurrences * (row_count - occurrences) * len(controls) * len(samples) / row_count**3
    z_scores = np.sign(excess) * (np.abs(excess) - 0.5).clip(min=0) / np.sqrt(variances.clip(min=1e-12))
    min_expected = np.minimum(occurrences, row_count - occurrences) * min(len(controls), len(samples)) / row_count
    scores = np.where(min_expected >= 5, stats.norm.sf(z_scores), mid_p)
    return np.where(occurrences > 1, np.where(occurrences == row_count, 0.5, scores), np.nan)


def compute_decontam_frequency_scores(samples: np.ndarray, concentrations: np.ndarray) -> np.ndarray:
    """Compute decontam's frequency score of each feature, which is NaN for one in fewer than two samples.

    Where the feature is present, it compares log frequency with slope -1 in log concentration against slope 0.
    """
    log_frequencies = np.ma.log(_normalize_rows(samples, 1))
    ratios = (log_frequencies + np.log(concentrations)[:, None]).var(axis=0) / log_frequencies.var(axis=0)
    degrees_of_freedom = (samples > 0).sum(axis=0) - 1
    return stats.f.cdf(ratios.filled(np.nan), degrees_of_freedom, degrees_of_freedom)


def combine_decontam_scores(prevalence: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """Combine decontam's two scores by Fisher's method."""
    return stats.chi2.sf(-2 * np.log((prevalence * frequency).clip(min=1e-300)), 4)


def find_nearest_by_jensen_shannon(training: sparse.csr_matrix, queries: sparse.csr_matrix) -> np.ndarray:
    """Find the index of each query's nearest training sample by Jensen-Shannon divergence.

    Only shared features lower the divergence from its maximum, so the sum is over the query's non-zero features.
    """
    training_by_feature = training.T.toarray()
    nearest_indices = []
    for query in queries:
        query_values = query.data[:, None]
        training_values = training_by_feature[query.indices]
        totals = query_values + training_values
        overlaps = xlogy(totals, totals) - xlogy(query_values, query_values) - xlogy(training_values, training_values)
        nearest_indices.append(overlaps.sum(axis=0).argmax())
    return np.array(nearest_indices)


def find_nearest_by_unifrac(training: sparse.csr_matrix, queries: sparse.csr_matrix) -> np.ndarray:
    """Find the index of each query's nearest training sample by the L1 distance between clade sums.

    That distance is weighted UniFrac on the taxonomy, with branches of length 1.
    """
    training_by_clade = training.T.toarray()
    training_totals = np.asarray(training.sum(axis=1)).ravel()
    nearest_indices = []
    for query in queries:
        overlaps = np.minimum(query.data[:, None], training_by_clade[query.indices]).sum(axis=0)
        nearest_indices.append((training_totals - 2 * overlaps).argmin())
    return np.array(nearest_indices)


def compute_contrast_keystoneness(relative_abundances: np.ndarray, taxon_index: int) -> float:
    """Compute a taxon's median keystoneness from the mean centred log ratios of samples with and without it."""
    has_taxon = relative_abundances[:, taxon_index] > 0
    log_ratios = np.ma.log(relative_abundances)
    log_ratios -= log_ratios.mean(axis=0)
    log_ratios -= log_ratios.mean(axis=1, keepdims=True)
    effects = (log_ratios[has_taxon].mean(axis=0) - log_ratios[~has_taxon].mean(axis=0)).filled(0)
    other_taxa = relative_abundances[has_taxon] * (np.arange(relative_abundances.shape[1]) != taxon_index)
    after_removal = _normalize_rows(other_taxa * np.exp(-effects), 1e-30)
    dissimilarities = compute_bray_curtis(after_removal, _normalize_rows(other_taxa, 1e-30))
    return float(np.median(dissimilarities * (1 - relative_abundances[has_taxon, taxon_index])))
