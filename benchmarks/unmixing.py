"""Accuracy of the proportions in mixtures of real samples, and an ablation of each stage of tracking."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.tables import Table, build_indicator_matrix
from q2_keystone_mst.core.sources.model import SourceModel
from q2_keystone_mst.core.sources.results.contributions import Contributions

from . import baselines, corpus, mixtures
from .mixtures import Problem, ProblemFactory, compute_case_means, get_bounds
from .trackers import create_tracker, wrap_model

PROBLEM_FAMILIES: dict[str, ProblemFactory] = {
    "emp-mixtures": mixtures.build_emp_problems,
    "Knights": lambda: [problem for seed in (0, 10, 20) for problem in mixtures.build_knights_problems(seed)],
    "Knights; sinks named to the family": mixtures.build_family_rank_problems,
    "HMP; other studies": mixtures.build_hmp_problems,
    "lake, sea, gut, soil; other studies": mixtures.build_four_habitat_problems,
    "any four biomes; other studies": mixtures.build_four_biome_problems,
    "donors; unlisted subjects": mixtures.build_donor_problems,
    "any ten biomes; other studies": mixtures.build_ten_biome_problems,
}
# Overrides of the configuration, by variant.
ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "no power transform": {"power_exponent": 1},
    "no sparsity": {"sparsity_factor": 0},
    "no over-relaxation": {"over_relaxation": False},
    "no network": {"prior_floor": 1e3, "assignment_floor": 1e3},
    "no smoothing over ranks": {"rank_smoothing": 0},
    "no reference": {"reference_weight": 0},
    "no weight for split genera": {"reference_id_weight": 1},
    "no upper bounds": {"use_upper_bounds": False},
    "no exact lineage matching": {"min_exact_lineage_fraction": 2},
    "no exact matches": {"max_shared_to_novel_ratio": 0},
}
INTERVAL_ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "no reference-mediated floor": {"min_reference_mediated_sd": 0},
    "neither floor": {"min_reference_mediated_sd": 0, "min_lineage_sd": 0},
}


def fit_problem(problem: Problem, **overrides: Any) -> SourceModel:
    """Fit a model to the problem's sources, with `overrides` of the configuration."""
    config = replace(corpus.build_config_without(problem.excluded_studies), **overrides)
    return create_tracker(config=config).fit(problem.sources, problem.biomes, problem.taxonomy).model_


def track_problem(problem: Problem, model: SourceModel, **overrides: Any) -> Contributions:
    """Track the problem's sinks, with `overrides` of the configuration."""
    config = replace(corpus.build_config_without(problem.excluded_studies), **overrides)
    tracker = wrap_model(model, min_matched=0, config=config)
    return tracker.predict_proportions(problem.sinks, problem.taxonomy, full_output=True)


@cache
def _fit_default_model(problem: Problem) -> SourceModel:
    return fit_problem(problem)


def compute_misassigned_fraction(estimates: pd.DataFrame, truth: pd.DataFrame) -> float:
    """Compute half the L1 distance over the sources and Unknown, as the mean over sinks."""
    errors = estimates[truth.columns] - truth
    return (errors.abs().sum(axis=1) + errors.sum(axis=1).abs()).mean() / 2


def _predict_with_plain_em(problem: Problem) -> pd.DataFrame:
    """Run the strongest simple baseline: on feature IDs if every sink has the sources', or else on the model's taxa."""
    encoder = _fit_default_model(problem).encoder
    shared_fractions = problem.sinks.sum_relative_abundances(problem.sinks.features.isin(encoder.features))
    use_feature_ids = shared_fractions.min() > 0.2 and problem.taxonomy is not None

    def encode_table(table: Table) -> np.ndarray:
        if use_feature_ids:
            mapping = build_indicator_matrix(encoder.features.get_indexer(table.features), len(encoder.features))
        else:
            mapping = build_indicator_matrix(encoder.match(table.features, problem.taxonomy).taxa, encoder.column_count)
        return (table.relative_abundances @ mapping).toarray()

    indicators = pd.get_dummies(problem.biomes[problem.sources.samples])
    sample_weights = baselines.unmix_square_roots(encode_table(problem.sources), encode_table(problem.sinks))
    return pd.DataFrame(sample_weights @ indicators.to_numpy(float), problem.sinks.samples, indicators.columns)


def measure_known_mixtures() -> pd.DataFrame:
    """Measure misassigned reads by default and by plain EM, the mean Unknown, and how often it is named correctly."""

    def score_problem(problem: Problem) -> dict:
        result = track_problem(problem, _fit_default_model(problem))
        estimates = result.proportions[problem.truth.columns]
        scores = {
            "default": compute_misassigned_fraction(estimates, problem.truth),
            "plain EM": compute_misassigned_fraction(_predict_with_plain_em(problem), problem.truth),
            "Unknown": 1 - estimates.sum(axis=1).mean(),
            "assigned to present sources": (estimates * (problem.truth > 0)).sum(axis=1).mean(),
        }
        if problem.missing_biome and result.unknown is not None:
            scores["named"] = (result.unknown["resembles"] == problem.missing_biome).mean()
        return scores

    return compute_case_means(PROBLEM_FAMILIES, score_problem)


def measure_coverage() -> pd.DataFrame:
    """Measure the coverage and width of the 90% intervals of present sources.

    The interval score is over all sources: the width, plus 20 times the distance from the interval to the truth.
    """

    def score_problem(problem: Problem) -> dict:
        truth = problem.truth.to_numpy()
        scores = {}
        for variant, overrides in INTERVAL_ABLATIONS.items():
            result = track_problem(problem, _fit_default_model(problem), **overrides)
            lower, upper = get_bounds(result, problem.truth.columns)
            distances = np.abs(truth - truth.clip(lower, upper))
            scores[f"{variant}: coverage"] = (distances == 0)[truth > 0].mean()
            scores[f"{variant}: width"] = (upper - lower)[truth > 0].mean()
            scores[f"{variant}: score"] = (upper - lower + 20 * distances).mean()
        return scores

    # A model with one sample per source gives no intervals.
    families = {name: build for name, build in PROBLEM_FAMILIES.items() if build is not mixtures.build_donor_problems}
    return compute_case_means(families, score_problem)


def run_ablations() -> pd.DataFrame:
    """Measure misassigned reads with one stage of tracking disabled. The corpus studies were not used for tuning."""

    def score_problem(problem: Problem) -> dict:
        scores = {}
        for variant, overrides in ABLATIONS.items():
            result = track_problem(problem, _fit_default_model(problem), **overrides)
            scores[variant] = compute_misassigned_fraction(result.proportions, problem.truth)
        return scores

    return compute_case_means(PROBLEM_FAMILIES, score_problem).T


SIMULATED: list = []
REAL = [measure_known_mixtures, measure_coverage, run_ablations]
