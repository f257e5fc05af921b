"""Ablations of the log-linear regression, each on problems of the kind that the stage is for.

The columns are means over seeds:

- score error: relative error of the true keystones' median keystoneness.
- covered: whether their 90% intervals contain the truth.
- supported: whether the planted keystone is significant at a false discovery rate of 5%.
- false call: whether any other taxon is.
- false edge: whether any edge from another taxon is.
- standard error: median over all effects.
- null effect: root mean square of the other taxa's estimated effects, with targets weighted by abundance.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from q2_keystone_mst.core.data.compositions import compute_bray_curtis
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities, TaxonIndexer
from q2_keystone_mst.core.keystones.config import REGRESSION
from q2_keystone_mst.core.keystones.inference.association import estimate_null_effect_variance, measure_association
from q2_keystone_mst.core.keystones.inference.edges import estimate_edges
from q2_keystone_mst.core.keystones.inference.habitat_regression import HabitatRegression
from q2_keystone_mst.core.keystones.inference.ranking import rank_keystones
from q2_keystone_mst.core.keystones.inference.testability import COMMON_PREVALENCE, TESTED, classify_taxa
from q2_keystone_mst.core.keystones.models.log_linear import shrinkage, solver, truncation
from q2_keystone_mst.core.keystones.models.log_linear.draws import draw_from_posterior
from q2_keystone_mst.core.keystones.models.log_linear.latent_factors import compute_sample_steps
from q2_keystone_mst.core.keystones.models.log_linear.regression import Regression
from q2_keystone_mst.core.keystones.scoring.results import compute_interval
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from q2_keystone_mst.core.stats.fdr import FALSE_DISCOVERY_RATE, compute_q_values
from q2_keystone_mst.core.stats.randomness import create_rng

from .. import cohorts, control_cohorts
from ..cohorts import KEYSTONE, build_frame, plant_keystone
from . import override_config

FIRST_SEED = 500
_MEASURES = ["score error", "covered", "supported", "false call", "false edge", "standard error", "null effect"]
_MIN_OCCURRENCES = 6
_DRAW_COUNT = 20


@dataclass(frozen=True)
class Problem:
    """A table, with the true median keystoneness of its keystones."""

    counts: pd.DataFrame
    true_scores: pd.Series | None = None
    covariates: pd.DataFrame | None = None


def plant(simulate: Callable, rng: np.random.Generator, effects: str = "equal") -> Problem:
    """Plant a keystone in the counts that `simulate` returns."""
    planted = plant_keystone(build_frame(np.asarray(simulate(rng))), rng, effects)
    return Problem(planted.frame, pd.Series({KEYSTONE: planted.score}))


def simulate_blooms(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate 60 taxa, of which six are 400 times as abundant in a random 40% of samples."""
    log_abundance = rng.normal(0, 1.5, 60) + rng.normal(size=(200, 60))
    log_abundance[:, :6] += 6 * (rng.random((200, 6)) < 0.4) - 3
    return control_cohorts.sample_reads(log_abundance, rng.random((200, 60)) < rng.uniform(0.5, 0.95, 60), rng)


def simulate_niches(rng: np.random.Generator) -> np.ndarray:
    """Simulate taxa with quadratic responses to one gradient."""
    positions = rng.normal(size=cohorts.SAMPLE_COUNT)
    return cohorts.simulate_latent_factors(rng, np.c_[1.5 * positions, 0.4 * (positions**2 - 1)])


def simulate_numbered_runs(rng: np.random.Generator) -> Problem:
    """Simulate sequencing runs with irregular effects, and a covariate that numbers them."""
    counts, runs = control_cohorts.simulate_runs(rng, 0.9)
    planted = plant_keystone(counts, rng)
    return Problem(planted.frame, pd.Series({KEYSTONE: planted.score}), runs.to_frame())


def simulate_sparse_keystone(rng: np.random.Generator, effect: float, concordance: float) -> Problem:
    """Simulate a keystone among 30 taxa, and a variant with no effects that copies its presence in some samples."""
    present = rng.random((600, 30)) < rng.uniform(0.5, 0.95, 30)
    present[:, :2] = rng.random((600, 2)) < 0.4
    present[:, 1] = np.where(rng.random(600) < concordance, present[:, 0], present[:, 1])
    effects = np.r_[np.zeros(24), np.full(6, effect)]
    log_abundance = rng.normal(size=(600, 30)) + np.outer(present[:, 0] - 0.8, effects)
    counts = control_cohorts.sample_reads(log_abundance, present, rng).rename(columns={"t000": KEYSTONE})
    abundances = np.pad(counts / control_cohorts.READ_COUNT, ((0, 0), (0, 1)))
    return Problem(counts, pd.Series(_compute_median_scores(abundances, 0, effects[None]), [KEYSTONE]))


def simulate_dynamics(rng: np.random.Generator) -> Problem:
    """Simulate the DKI paper's Lotka-Volterra communities, in which every taxon has effects."""
    protocol = SimulationProtocol(taxa=60, samples=200, depth=10_000, seed=int(rng.integers(2**31)))
    simulation = simulate_communities(protocol)
    return Problem(simulation.table.to_frame(), rank_keystones(simulation.structural)["median"])


def sample_real_cohort(rng: np.random.Generator) -> pd.DataFrame:
    """Return up to 300 samples of one of the real cohorts, with its 200 most prevalent taxa."""
    counts = _load_real_cohorts()[rng.integers(len(_load_real_cohorts()))]
    counts = counts.iloc[rng.permutation(len(counts))[:300]]
    counts = counts[(counts > 0).sum().nlargest(200).index]
    return counts[(counts > 0).sum(axis=1) > 1]


@cache
def _load_real_cohorts() -> list[pd.DataFrame]:
    return list(cohorts.load_real_cohorts().values())


def simulate_null(rng: np.random.Generator, sample_count: int, noise: float, means: np.ndarray) -> Problem:
    """Simulate independent taxa with these mean abundances, without sequencing noise."""
    abundances = control_cohorts.simulate_independent_taxa(rng, sample_count, len(means), noise) * means
    return Problem(abundances[(abundances > 0).sum(axis=1) > 1])


# Each problem's generator and number of seeds.
PROBLEMS: dict[str, tuple[Callable[[np.random.Generator], Problem], int]] = {
    "dominant taxon": (partial(plant, partial(cohorts.simulate_dominant_taxon, prevalence=0.6)), 40),
    "two rare taxa": (partial(simulate_null, sample_count=240, noise=0.1, means=np.r_[0.01, 0.03, np.ones(18)]), 20),
    "blooms": (partial(plant, simulate_blooms), 40),
    "strong effects": (partial(simulate_sparse_keystone, effect=6, concordance=0), 20),
    "niches": (partial(plant, simulate_niches), 40),
    "two habitats": (partial(plant, cohorts.simulate_two_habitats), 40),
    "variant": (partial(simulate_sparse_keystone, effect=1.25, concordance=0.97), 20),
    "time series": (partial(plant, control_cohorts.simulate_time_series), 40),
    "eight taxa": (partial(simulate_null, sample_count=600, noise=1, means=np.ones(8)), 20),
    "subjects": (partial(plant, control_cohorts.simulate_subjects), 40),
    "varied effects": (partial(plant, control_cohorts.simulate_subjects, effects="varied"), 40),
    "50 samples": (partial(plant, lambda rng: cohorts.simulate_gradient(rng, 3)[:50]), 40),
    "numbered runs": (simulate_numbered_runs, 40),
    "Lotka-Volterra": (simulate_dynamics, 6),
    "real": (partial(plant, sample_real_cohort), 30),
}


def _configure(**values: object) -> AbstractContextManager:
    return override_config(REGRESSION, **values)


def _restrict_slabs(is_allowed: np.ndarray) -> AbstractContextManager:
    return patch.object(solver, "INITIAL_WEIGHTS", shrinkage.INITIAL_WEIGHTS * is_allowed)


def _ignore_detection_limits() -> AbstractContextManager:
    return patch.object(solver, "compute_log_limits", lambda communities: np.full(len(communities), -1e3))


def _omit_intercept_updates() -> AbstractContextManager:
    def compute_steps(*arguments: object) -> torch.Tensor:
        steps = compute_sample_steps(*arguments)
        steps[:, 0] = 0
        return steps

    return patch.object(solver, "compute_sample_steps", compute_steps)


@cache
def _generate_problems(name: str) -> list[Problem]:
    generate, seed_count = PROBLEMS[name]
    return [generate(create_rng(seed, name)) for seed in range(FIRST_SEED, FIRST_SEED + seed_count)]


def _compute_median_scores(abundances: np.ndarray, taxon: int, effects: np.ndarray) -> np.ndarray:
    """Return the median Bray-Curtis keystoneness under each row of `effects`."""
    abundances = abundances[abundances[:, taxon] > 0]
    before = np.delete(abundances, taxon, axis=1)
    remainder = before.sum(axis=1, keepdims=True)
    scores = []
    for log_changes in np.delete(np.pad(effects, ((0, 0), (0, 1))), taxon, axis=1):
        after = before * np.exp(-log_changes)
        scores.append(compute_bray_curtis(after / after.sum(axis=1, keepdims=True), before / remainder) * remainder.T)
    return np.median(scores, axis=(1, 2))


def _find_supported(regression: Regression, taxa: pd.Index) -> pd.Index:
    is_common = regression.present.mean(axis=0) >= COMMON_PREVALENCE
    tested = np.flatnonzero((classify_taxa(regression) == TESTED) & is_common)
    association = measure_association(regression, tested)
    p_values = association.compute_p_values(estimate_null_effect_variance(association.effect_variance, regression))
    return taxa[tested][compute_q_values(pd.Series(p_values)) <= FALSE_DISCOVERY_RATE]


def _measure_scores(regression: Regression, indexer: TaxonIndexer, true_scores: pd.Series) -> dict[str, float]:
    keystones = indexer.taxa.get_indexer(true_scores.index)
    fitted = regression.get_estimates()
    rngs = create_rng(0).spawn(_DRAW_COUNT)
    draws = draw_from_posterior(
        fitted.estimates[keystones], fitted.variances[keystones], regression.prior_weights, rngs
    )
    members = np.concatenate([regression.compute_effects()[None, keystones], draws]).swapaxes(0, 1)
    abundances = indexer.to_dense(indexer.communities.observed)
    scores = np.column_stack([_compute_median_scores(abundances, *pair) for pair in zip(keystones, members)])
    return {
        "score error": (scores[0] / true_scores - 1).abs().mean(),
        "covered": true_scores.between(*compute_interval(scores[0], scores[1:])).mean(),
    }


def _measure(problem: Problem) -> dict[str, float]:
    communities = Communities.from_table(Table.from_frame(problem.counts), covariates=problem.covariates)
    taxa = communities.features[communities.present.getnnz(axis=0) >= _MIN_OCCURRENCES]
    indexer = TaxonIndexer(communities, taxa)
    groups = np.arange(len(communities))
    regression = Regression.fit(indexer, groups)
    measures = {} if problem.true_scores is None else _measure_scores(regression, indexer, problem.true_scores)
    if problem.true_scores is not None and KEYSTONE not in taxa:  # every taxon has effects
        return measures
    supported = _find_supported(regression, taxa)
    edges = estimate_edges(HabitatRegression(None, indexer, regression, groups), supported_only=True)
    null_effects = regression.compute_effects()[taxa != KEYSTONE]
    return measures | {
        "supported": KEYSTONE in supported if KEYSTONE in taxa else np.nan,
        "false call": (supported != KEYSTONE).any(),
        "false edge": (edges["source"] != KEYSTONE).any(),
        "standard error": np.sqrt(np.median(regression.get_estimates().variances)),
        "null effect": np.sqrt(np.average(null_effects**2, axis=1, weights=regression.abundance_weights).mean()),
    }


def measure_runs(problem_name: str, context: AbstractContextManager) -> pd.DataFrame:
    """Return a row of measures for each seed of a problem, fitted inside `context`."""
    problems = _generate_problems(problem_name)
    with context:
        return pd.DataFrame([_measure(problem) for problem in problems]).astype(float)


def _run_ablations(ablations: dict[str, dict[str, AbstractContextManager]]) -> pd.DataFrame:
    rows = {
        (problem_name, name): measure_runs(problem_name, context).mean()
        for problem_name, contexts in ablations.items()
        for name, context in {"default": nullcontext(), **contexts}.items()
    }
    return pd.DataFrame(rows).reindex(_MEASURES).T.round(3)


def ablate_responses() -> pd.DataFrame:
    """Switch off the corrections for the detection limit and for bimodal taxa, and the sample intercepts."""
    return _run_ablations(
        {
            "dominant taxon": {
                "no truncation correction": _ignore_detection_limits(),
                "no initial sample intercepts": patch.object(truncation, "_INTERCEPT_STEP_SIZE", 0),
            },
            "two rare taxa": {"no common detection limit": _configure(min_rarest_taxon_count=0)},
            "blooms": {"no bimodal taxa": _configure(min_mode_gap=np.inf)},
            "strong effects": {"no gaps kept as effects": _configure(max_mode_correlation=2)},
        }
    )


def ablate_confounders() -> pd.DataFrame:
    """Switch off the latent factors and the splines."""
    return _run_ablations(
        {
            "niches": {
                "no latent factors": _configure(max_factor_count=0),
                "no quadratic terms": _configure(quadratic_factor_count=0),
            },
            "two habitats": {"no refinement of factor scores": _configure(factor_prior_variance=1e-9)},
            "variant": {"factors of any number of taxa": _configure(min_factor_taxa=0)},
            "numbered runs": {"no splines": _configure(lack_of_fit_alpha=-1)},
        }
    )


def ablate_sample_correlation() -> pd.DataFrame:
    """Switch off each part of the allowance for correlated samples."""
    return _run_ablations(
        {
            "time series": {
                "no sample correlation": _configure(independence_alpha=-1),
                "no bias correction": _configure(selection_bias_weight=0),
                "no second estimate": _configure(correlation_sweep=-1),
                "no factor for missed pairs": _configure(missed_pair_factor=1),
                "pairs at 5% false discovery rate": _configure(pair_false_discovery_rate=0.05),
                "net of all effects": _configure(significant_effect_alpha=np.inf),
            },
            "eight taxa": {"no test of independence": _configure(independence_alpha=1)},
        }
    )


def ablate_shrinkage() -> pd.DataFrame:
    """Switch off each slab family, the rescaling and the model error, and change the solver's schedule."""
    return _run_ablations(
        {
            "subjects": {"no bimodal slabs": _restrict_slabs(shrinkage.SLAB_LOCATIONS == 0)},
            "varied effects": {"no normal slabs": _restrict_slabs(shrinkage.SLAB_LOCATIONS > 0)},
            "50 samples": {"no rescaling": _configure(max_rescaling=1)},
            "Lotka-Volterra": {
                "no model error": _configure(model_error=0),
                "no updates of sample intercepts": _omit_intercept_updates(),
                "3 sweeps": _configure(sweep_count=3),
                "5 sweeps": _configure(sweep_count=5),
                "one source at a time": _configure(block_count=60),
            },
        }
    )


def ablate_on_real_cohorts() -> pd.DataFrame:
    """Switch off the latent factors, with keystones planted in real cohorts. Their other calls may be true."""
    contexts = {
        "no latent factors": _configure(max_factor_count=0),
        "no refinement of factor scores": _configure(factor_prior_variance=1e-9),
    }
    return _run_ablations({"real": contexts})


SIMULATED = [ablate_responses, ablate_confounders, ablate_sample_correlation, ablate_shrinkage]
REAL = [ablate_on_real_cohorts]
