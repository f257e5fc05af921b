"""The accuracy cost of pooling a model's source samples, and the samples that a model discloses without it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.config import DEFAULT_CONFIG
from q2_keystone_mst.core.sources.model import SourceModel

from . import datasets, mixtures
from .mixtures import Problem, ProblemFactory, compute_case_means, get_bounds
from .trackers import create_tracker
from .unmixing import PROBLEM_FAMILIES, compute_misassigned_fraction, fit_problem, track_problem

POOL_SIZES = (1, 2, 3, 5)  # 1 disables pooling
SOURCE_SAMPLE_COUNTS = (2, 3, 5, 10)


def count_disclosed_samples(model: SourceModel, table: Table) -> int:
    """Count the training samples in `table` whose every count one of the model's profiles gives, at their depth."""
    counts = (table.values @ model.encoder.build_column_matrix(model.encoder.training_matching)).toarray()
    profiles = model.profiles.relative_abundances.toarray()
    return sum(np.abs(total * profiles - row).max(axis=1).min() < 0.5 for total, row in zip(table.totals, counts))


def _subsample_sources(sample_count: int, build_problems: ProblemFactory) -> list[Problem]:
    """Return the problems with `sample_count` random samples of each source."""
    problems = []
    for seed, problem in enumerate(build_problems()):
        biomes = problem.biomes[problem.sources.samples]
        selected = biomes.sample(frac=1, random_state=seed).groupby(biomes).head(sample_count)
        problems.append(replace(problem, sources=problem.sources.select_samples(selected.index)))
    return problems


def _add_subsampled_families(families: dict[str, ProblemFactory]) -> dict[str, ProblemFactory]:
    subsampled: dict[str, ProblemFactory] = {
        f"Knights; {sample_count} a source": partial(_subsample_sources, sample_count, families["Knights"])
        for sample_count in SOURCE_SAMPLE_COUNTS
    }
    return families | subsampled


def measure_disclosure() -> pd.DataFrame:
    """Count how many of Knights' 180 source samples a model's profiles reproduce exactly, by minimum pool size."""
    name = "sourcetracker-knights"
    biomes = datasets.load_metadata(name).query("role == 'source'")["biome"]
    table = datasets.load_table(name).select_samples(biomes.index)
    rows = {}
    for pool_size in (1, DEFAULT_CONFIG.min_pool_size):
        tracker = create_tracker(config=replace(DEFAULT_CONFIG, min_pool_size=pool_size))
        model = tracker.fit(table, biomes, datasets.load_taxonomy(name)).model_
        profile_count = model.profiles.relative_abundances.shape[0]
        rows[pool_size] = {"profiles": profile_count, "disclosed": count_disclosed_samples(model, table)}
    return pd.DataFrame(rows).T


def compare_pool_sizes() -> pd.DataFrame:
    """Measure misassigned reads by minimum pool size, on the draws and studies that are reserved for tuning.

    The last column has the default size, without the prevalence weights.
    """
    families: dict[str, ProblemFactory] = {
        "emp-mixtures": lambda: [problem for fold in range(1, 8) for problem in mixtures.build_emp_problems(fold)],
        "Knights": lambda: mixtures.build_knights_problems(1) + mixtures.build_knights_problems(2),
        "HMP; other studies": partial(mixtures.build_hmp_problems, 1),
        "lake, sea, gut, soil; other studies": partial(mixtures.build_four_habitat_problems, for_tuning=True),
    }

    def score_problem(problem: Problem) -> dict:
        models = {f"size {pool_size}": fit_problem(problem, min_pool_size=pool_size) for pool_size in POOL_SIZES}
        default_model = models[f"size {DEFAULT_CONFIG.min_pool_size}"]
        profiles = replace(default_model.profiles, prevalence=default_model.profiles.prevalence.sign())
        models["no prevalence"] = replace(default_model, profiles=profiles)
        return {
            variant: compute_misassigned_fraction(track_problem(problem, model).proportions, problem.truth)
            for variant, model in models.items()
        }

    return compute_case_means(_add_subsampled_families(families), score_problem)


def measure_pooling_cost() -> pd.DataFrame:
    """Measure misassigned reads and the coverage of present sources, without pooling and with the default."""

    def score_problem(problem: Problem) -> dict:
        truth = problem.truth.to_numpy()
        scores = {}
        for variant, pool_size in (("unpooled", 1), ("pooled", DEFAULT_CONFIG.min_pool_size)):
            result = track_problem(problem, fit_problem(problem, min_pool_size=pool_size), min_pool_size=pool_size)
            scores[f"{variant}: error"] = compute_misassigned_fraction(result.proportions, problem.truth)
            if result.lower is not None:
                lower, upper = get_bounds(result, problem.truth.columns)
                scores[f"{variant}: coverage"] = ((lower <= truth) & (truth <= upper))[truth > 0].mean()
        return scores

    return compute_case_means(_add_subsampled_families(PROBLEM_FAMILIES), score_problem)


SIMULATED: list = []
REAL = [measure_disclosure, compare_pool_sizes, measure_pooling_cost]
