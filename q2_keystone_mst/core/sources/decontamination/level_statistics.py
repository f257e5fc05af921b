"""Statistics of a batch given the current estimate of each entry's contaminant fraction.

They are what an expectation-maximisation step would compute: each sample's contamination level, the contaminants'
composition, and how well each feature is described as proportional to that level or to the native remainder.
"""

from typing import NamedTuple

import torch

from .graph import Graph

ENTRY_STATISTIC_COUNT = 9
ROW_STATISTIC_COUNT = 9
FEATURE_STATISTIC_COUNT = 17
_TINY = 1e-12


class LevelStatistics(NamedTuple):
    """Inputs of one round of the network, of shape (n, n_statistics), and the controls' contaminant composition."""

    entries: torch.Tensor
    rows: torch.Tensor
    features: torch.Tensor
    control_profile: torch.Tensor  # of shape (n_features,)
    log_excess: torch.Tensor  # of each entry over its row's level times `control_profile`, of shape (n_entries,)


def sum_by(values: torch.Tensor, indices: torch.Tensor, count: int) -> torch.Tensor:
    """Sum `values` of shape (n, ...) by `indices` of shape (n,), into shape (count, ...)."""
    return values.new_zeros((count, *values.shape[1:])).index_add_(0, indices, values)


@torch.no_grad()
def compute_level_statistics(graph: Graph, fractions: torch.Tensor) -> LevelStatistics:
    """Compute the statistics for contaminant `fractions` of shape (n_entries,)."""
    rows, features = graph.entry_rows, graph.entry_features
    row_count, feature_count, batch_count = len(graph.depths), len(graph.feature_batches), graph.batch_count

    def sum_by_row(values: torch.Tensor) -> torch.Tensor:
        return sum_by(values, rows, row_count)

    def sum_by_feature(values: torch.Tensor) -> torch.Tensor:
        return sum_by(values, features, feature_count)

    def sum_by_batch(row_values: torch.Tensor) -> torch.Tensor:
        return sum_by(row_values, graph.row_batches, batch_count)

    control_weights = graph.row_weights * graph.is_control
    sample_weights = graph.row_weights - control_weights
    weights = sample_weights[rows]
    abundances = graph.abundances
    contaminants = abundances * fractions
    half_read = 0.5 / graph.depths

    control_mass = sum_by_batch(control_weights * (sum_by_row(contaminants) + half_read))[graph.feature_batches]
    control_profile = sum_by_feature(control_weights[rows] * contaminants) / control_mass
    control_floor = 0.5 / (sum_by_batch(graph.is_control * graph.depths)[graph.feature_batches] + 1)
    log_profile = torch.log(control_profile + control_floor)

    # Three parts of each row: all contaminants, those that a control has, and the native reads.
    anchored = contaminants * (control_profile / (control_profile + control_floor))[features]
    parts = torch.stack([contaminants, anchored, abundances - contaminants], dim=1)
    levels = sum_by_row(parts) + half_read[:, None]
    # An entry is compared with the rest of its row, so that it is no evidence for itself.
    other_levels = torch.maximum(levels[rows] - parts, half_read[rows, None])
    log_ratios = torch.log(abundances[:, None] / other_levels)
    weight_totals = sum_by_feature(weights)[:, None] + _TINY
    mean_log_ratios = sum_by_feature(weights[:, None] * log_ratios) / weight_totals
    residuals = log_ratios - mean_log_ratios[features]
    variances = sum_by_feature(weights[:, None] * residuals**2) / weight_totals

    # The squared cosine of root abundances and root levels is 1 if they are proportional, zeros included.
    level_totals = sum_by_batch(sample_weights[:, None] * levels)[graph.feature_batches]
    other_totals = (level_totals - sum_by_feature(weights[:, None] * parts)).clamp(min=1e-7 * level_totals)
    abundance_totals = sum_by_feature(weights * abundances)[:, None]
    products = sum_by_feature(weights[:, None] * torch.sqrt(abundances[:, None] * other_levels))
    cosines = (products**2 / (abundance_totals * other_totals + _TINY**2)).clamp(max=1)
    log_sample_profile = torch.log(abundance_totals[:, 0] / level_totals[:, 0] + control_floor / 10)

    # Pearson's chi-squared statistic of a feature's reads against each part's, which is small for Poisson noise.
    sample_depths = graph.depths * (1 - graph.is_control)
    counts = sample_depths[rows] * abundances
    level_fractions = levels / sum_by_batch(sample_depths[:, None] * levels)[graph.row_batches]
    count_totals = sum_by_feature(counts)[:, None]
    chi_squares = sum_by_feature((counts * abundances)[:, None] / level_fractions[rows]) / (count_totals + _TINY)
    chi_squares = (chi_squares - count_totals).clamp(min=0)
    feature_statistics = [
        torch.log(chi_squares / sum_by_batch(1 - graph.is_control)[graph.feature_batches, None] + 0.5) / 2,
        -torch.log(1.01 - cosines),
        torch.log(variances + 0.1),
        mean_log_ratios / 3 + 1,
        log_profile / 3 + 2,
        (log_sample_profile - log_profile) / 2,
        sum_by_feature(weights * levels[rows, 0]) / level_totals[:, 0] * 2,
        sum_by_feature(weights * contaminants) / (abundance_totals[:, 0] + _TINY) * 2,
        torch.sqrt(control_profile) * 3,
    ]

    log_levels = torch.log(levels)
    mean_log_levels = sum_by_batch(sample_weights[:, None] * log_levels) / sum_by_batch(sample_weights)[:, None]
    centered_levels = (log_levels - mean_log_levels[graph.row_batches])[:, 1] * (1 - graph.is_control)
    level_differences = log_levels[:, 1] - log_levels[graph.nearest_samples, 1]
    overlaps = sum_by_row(torch.sqrt(contaminants * control_profile[features])) / torch.sqrt(levels[:, 0])
    row_statistics = [
        log_levels / 3 + 1,
        levels[:, 0] * 2,
        centered_levels / 2,
        level_differences / 2,
        torch.tanh(centered_levels * graph.log_concentrations / 2),
        overlaps * 2,
        sum_by_row(control_profile[features] * (abundances > 0.25 * levels[rows, 1] * control_profile[features])) * 2,
    ]

    excess = log_ratios[:, 0] - log_profile[features]
    entry_statistics = [
        fractions * 2,
        residuals / 2,
        excess / 3,
        torch.exp(-excess.clamp(min=0)) * 2,  # the contaminant fraction that the controls' composition predicts
        (log_ratios[:, 0] - log_sample_profile[features]) / 3,
        log_ratios[:, 0] / 3 + 1,
        centered_levels[rows] / 2,
    ]
    return LevelStatistics(
        torch.column_stack(entry_statistics),
        torch.column_stack(row_statistics),
        torch.column_stack(feature_statistics),
        control_profile,
        excess,
    )
