"""The accuracy and calibration of keystone scores, tests, intervals and comparisons."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from q2_keystone_mst.core.keystones.inference.ranking import rank_keystones
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from q2_keystone_mst.core.stats.randomness import create_rng

from . import datasets
from .baselines import compute_contrast_keystoneness
from .cohorts import (
    KEYSTONE,
    SAMPLE_COUNT,
    TAXON_COUNT,
    build_frame,
    load_real_cohorts,
    plant_keystone,
    simulate_batches,
    simulate_dominant_taxon,
    simulate_gradient,
    simulate_lognormal,
    simulate_two_habitats,
)
from .keystone_analysis import compare_groups, fit_estimator, get_significant

SEEDS = range(200, 220)


def _fit_and_rank(counts: pd.DataFrame, covariates: pd.Series | None = None, **parameters: Any) -> pd.DataFrame:
    return fit_estimator(counts, covariates, **parameters).rank_keystones(counts)


def measure_false_positives() -> pd.DataFrame:
    """Measure the fraction of 40 runs with any supported taxon, on 200 samples of 60 taxa that don't interact."""
    simulators = {
        "a hidden gradient": simulate_gradient,
        "one taxon at 90%": simulate_dominant_taxon,
        "the same, in 60% of samples": lambda rng: simulate_dominant_taxon(rng, 0.6),
        "four batches, given as a covariate": simulate_batches,
        "four batches, not given": lambda rng: simulate_batches(rng)[0],
        "three hidden gradients": lambda rng: simulate_gradient(rng, 3),
        "even depths": lambda rng: simulate_lognormal(rng, SAMPLE_COUNT),
        "depths vary 10-fold": lambda rng: simulate_lognormal(rng, SAMPLE_COUNT, 10),
        "the same, zeros from detection only": lambda rng: simulate_lognormal(rng, SAMPLE_COUNT, 10, False),
        "two habitats mixed": simulate_two_habitats,
    }
    runs = {}
    for name, simulate in simulators.items():
        for seed in range(200, 240):
            simulated = simulate(create_rng(seed, name))
            values, batches = simulated if isinstance(simulated, tuple) else (simulated, None)
            counts = build_frame(values)
            covariates = None if batches is None else pd.Series(batches.astype(str), counts.index, name="batch")
            runs[name, seed] = bool(get_significant(_fit_and_rank(counts, covariates)))
    return pd.Series(runs).groupby(level=0, sort=False).mean().to_frame("any taxon supported")


def _measure_recovery(
    counts: pd.DataFrame, rng: np.random.Generator, effects: str = "equal", **parameters: Any
) -> dict[str, float]:
    """Plant a keystone in `counts`, and compare its row of the ranking with the truth."""
    planted = plant_keystone(counts, rng, effects)
    ranking = _fit_and_rank(planted.frame, **{"ensemble_size": 20} | parameters)
    keystone = ranking.loc[KEYSTONE]
    return {
        "relative error": abs(keystone["median"] / planted.score - 1),
        "bias": keystone["median"] / planted.score - 1,
        "supported": keystone["supported"] == "yes",
        "covered": keystone["lower"] <= planted.score <= keystone["upper"],
        "first": keystone["rank"] == 1,
        "others supported": len(get_significant(ranking.drop(KEYSTONE))),
        "typical score": ranking["median"].median(),
        "Spearman with abundance": ranking["median"].corr(ranking["mean_abundance"], "spearman"),
    }


def measure_real_cohorts() -> pd.DataFrame:
    """Plant keystones in six real cohorts: six in each with equal effects, and three of each other kind."""
    rows = {
        (effects, name, seed): _measure_recovery(counts, create_rng(seed, name, effects), effects)
        for name, counts in load_real_cohorts().items()
        for effects, seed_count in (("equal", 6), ("proportional", 3), ("varied", 3))
        for seed in SEEDS[:seed_count]
    }
    runs = pd.DataFrame.from_dict(rows, orient="index")
    return pd.concat([runs.groupby(level=0).mean(), runs.loc["equal"].groupby(level=0).mean()])


def measure_contrast_baseline() -> pd.DataFrame:
    """Score the keystones of equal effects by an unadjusted contrast of samples with and without each taxon."""
    rows = {}
    for name, counts in load_real_cohorts().items():
        for seed in SEEDS[:6]:
            planted = plant_keystone(counts, create_rng(seed, name, "equal"))
            taxa = np.flatnonzero((planted.frame > 0).mean().between(0.1, 0.97))
            values = [compute_contrast_keystoneness(planted.frame.to_numpy(), taxon) for taxon in taxa]
            scores = pd.Series(values, planted.frame.columns[taxa])
            rows[name, seed] = {
                "relative error": abs(scores[KEYSTONE] / planted.score - 1),
                "first": scores.idxmax() == KEYSTONE,
                "typical score": scores.median(),
            }
    return pd.DataFrame.from_dict(rows, orient="index").groupby(level=0).mean()


def compare_methods() -> pd.DataFrame:
    """Score two keystones in each of the two single metaml-stool studies under each method."""
    cohorts = list(load_real_cohorts().items())[:2]
    rows = {
        (method, name, seed): _measure_recovery(counts, create_rng(seed, name, "equal"), method=method, ensemble_size=2)
        for method in ("log-linear", "cnode2", "steady-state", "mlp")
        for name, counts in cohorts
        for seed in SEEDS[:2]
    }
    return pd.DataFrame.from_dict(rows, orient="index").groupby(level=0).mean().drop(columns="covered")


def measure_gradient_cohorts() -> pd.DataFrame:
    """Plant keystones in 40 tables with a latent gradient."""
    runs = [
        _measure_recovery(build_frame(simulate_gradient(create_rng(seed))), create_rng(seed, "plant"))
        for seed in range(200, 240)
    ]
    return pd.DataFrame(runs).mean().to_frame("mean")


def measure_lotka_volterra_keystone() -> pd.DataFrame:
    """Plant a keystone among 60 Lotka-Volterra taxa in 200 samples, with and without other interactions."""
    rows = {}
    for name, strength in (("among the paper's interactions", 0.01), ("with no other interaction", 0)):
        for seed in SEEDS:
            protocol = SimulationProtocol(
                taxa=TAXON_COUNT, samples=SAMPLE_COUNT, strength=strength, planted_keystones=1, depth=10_000, seed=seed
            )
            simulation = simulate_communities(protocol)
            ranking = _fit_and_rank(simulation.table.to_frame())
            keystone = ranking.loc[simulation.planted[0]]
            rows[name, seed] = {
                "abundance": keystone["mean_abundance"],
                "first and supported": keystone["rank"] == 1 and keystone["supported"] == "yes",
                "other taxa supported": len(get_significant(ranking.drop(simulation.planted))),
            }
    return pd.DataFrame.from_dict(rows, orient="index").groupby(level=0).mean()


def measure_interval_coverage() -> pd.DataFrame:
    """Measure the coverage of 90% intervals of the median, in the paper's simulation of 60 taxa in 200 samples."""
    rows = {}
    for name, depth in (("10,000 reads", 10_000), ("no sequencing noise", None)):
        for seed in SEEDS:
            protocol = SimulationProtocol(taxa=TAXON_COUNT, samples=SAMPLE_COUNT, depth=depth, seed=seed)
            simulation = simulate_communities(protocol)
            ranking = _fit_and_rank(simulation.table.to_frame(), ensemble_size=20, null_refits=0)
            truth = rank_keystones(simulation.structural)["median"][ranking.index]
            rows[name, seed] = {
                "truth below": (truth < ranking["lower"]).mean(),
                "covered": truth.between(ranking["lower"], ranking["upper"]).mean(),
                "width over truth": ((ranking["upper"] - ranking["lower"]) / truth).median(),
            }
    return pd.DataFrame.from_dict(rows, orient="index").groupby(level=0).mean()


def measure_seed_stability() -> pd.DataFrame:
    """Compare the supported taxa and the rankings of three seeds on each real table."""
    rows = {}
    names = ["metaml-stool", "hmp-stool-gcn", "parkinsons-asv", "cnode-human-gut", "cnode-human-oral"]
    for name in [*names, "cnode-soil-vivo", "cnode-ocean", "friedman-soil", "ishizawa-duckweed"]:
        counts = datasets.load_table(name).to_frame()
        assemblages = groups = None
        if (datasets.get_directory(name) / "inoculum.tsv.gz").exists():
            assemblages = datasets.load_table(name, "inoculum").to_frame()
            groups = datasets.load_metadata(name)["community"]
        estimators = [
            fit_estimator(counts, groups=groups, assemblages=assemblages, random_state=seed) for seed in range(3)
        ]
        rankings = [estimator.rank_keystones(counts, assemblages=assemblages) for estimator in estimators]
        supported = [set(get_significant(ranking)) for ranking in rankings]
        correlations = [
            first["median"].corr(second["median"], "spearman") for first, second in combinations(rankings, 2)
        ]
        rows[name] = {
            "methods": tuple({estimator.summary_["method"].iloc[0] for estimator in estimators}),
            "supported": len(supported[0]),
            "support differs": len(set.union(*supported) - set.intersection(*supported)),
            "rank agreement": min(correlations),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def measure_study_confounding() -> pd.DataFrame:
    """Rank metaml-stool and compare type 2 diabetes with controls, with and without `study` as a covariate."""
    counts = datasets.load_table("metaml-stool").to_frame()
    metadata = datasets.load_metadata("metaml-stool")
    labels = metadata["disease"].where(metadata["disease"].isin(["t2d", "control"]))
    rows = {}
    for name, covariates in (("pooled", None), ("adjusted for study", metadata[["study"]])):
        estimator = fit_estimator(counts, covariates)
        ranking = estimator.rank_keystones(counts, metadata=metadata)
        keystoneness = estimator.compute_keystoneness(counts, full_output=True)
        comparison = compare_groups(keystoneness, labels, covariates=covariates)
        rows[name] = {
            "supported": tuple(sorted(get_significant(ranking))),
            "explained by metadata": (ranking["explained_by"] != "").sum(),
            "differ in diabetes": len(get_significant(comparison)),
            "tested": comparison["q_value"].count(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def measure_random_splits() -> pd.DataFrame:
    """Measure how often any difference is significant, in 100 random 30 : 90 splits of hmp-stool-gcn samples."""
    counts = datasets.load_table("hmp-stool-gcn").to_frame()
    runs = []
    for seed in SEEDS:
        rng = create_rng(seed)
        subsample = counts.iloc[rng.permutation(len(counts))[:120]]
        keystoneness = fit_estimator(subsample).compute_keystoneness(subsample, full_output=True)
        for _ in range(5):
            labels = pd.Series(rng.permutation(["a"] * 30 + ["b"] * 90), subsample.index, name="split")
            runs.append((compare_groups(keystoneness, labels)[["q_value", "prevalence_q_value"]] <= 0.05).any())
    return pd.DataFrame(runs).mean().to_frame("any significant")


def measure_mixed_habitats() -> pd.DataFrame:
    """Rank tables that mix body sites, pooled and by habitat. human-sites is subsampled to 600 samples."""
    sites = datasets.load_table("human-sites")
    sites = sites.take(create_rng(0).permutation(len(sites))[:600])
    biomes = datasets.load_metadata("human-sites")["biome"].str.split(":").str[3:5].str.join(":")
    body_sites = datasets.load_metadata("moving-pictures").iloc[:, 0]
    tables = {
        "moving-pictures": (datasets.load_table("moving-pictures").to_frame(), body_sites),
        "human-sites": (sites.to_frame(), biomes.str.replace(r"^(?!Dig)(\w+):.*", r"\1", regex=True)),
    }
    rows = {}
    for name, (counts, labels) in tables.items():
        for analysis, habitats in (("pooled", None), ("by habitat", labels)):
            ranking = _fit_and_rank(counts, habitats=habitats)
            rows[name, analysis] = {"ranked": len(ranking), "supported": len(get_significant(ranking))}
    return pd.DataFrame.from_dict(rows, orient="index")


SIMULATED = [
    measure_false_positives,
    measure_gradient_cohorts,
    measure_lotka_volterra_keystone,
    measure_interval_coverage,
]
REAL = [
    measure_real_cohorts,
    measure_contrast_baseline,
    compare_methods,
    measure_seed_stability,
    measure_study_confounding,
    measure_random_splits,
    measure_mixed_habitats,
]
