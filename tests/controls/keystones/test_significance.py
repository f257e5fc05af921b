"""Controls of a ranking: significance, rank, score interval, `explained_by` and agreement between levels."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import (
    KEYSTONE,
    build_frame,
    plant_keystone,
    simulate_batches,
    simulate_dominant_taxon,
    simulate_gradient,
    simulate_two_habitats,
)
from benchmarks.control_cohorts import (
    simulate_independent_taxa,
    simulate_marker,
    simulate_misassigned_reads,
    simulate_runs,
)
from benchmarks.keystone_analysis import fit_estimator, get_significant
from q2_keystone_mst.core.keystones.inference.ranking import rank_keystones
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from tests.helpers import assert_input_error


def fit_and_rank(counts, covariates=None, metadata=None, **parameters):
    return fit_estimator(counts, covariates, **parameters).rank_keystones(counts, metadata=metadata)


def test_only_the_lotka_volterra_keystone_is_significant():
    protocol = SimulationProtocol(taxa=24, samples=120, strength=0, planted_keystones=1, depth=10_000, seed=3)
    simulation = simulate_communities(protocol)
    ranking = fit_and_rank(simulation.table.to_frame(), ensemble_size=8)
    keystone = ranking.loc["taxon01"]
    truth = rank_keystones(simulation.structural)["median"]["taxon01"]
    assert get_significant(ranking) == ["taxon01"]
    assert keystone["rank"] == keystone["rank_upper"] == 1
    assert keystone["mean_abundance"] < 0.02
    assert keystone["lower"] < keystone["median"] < keystone["upper"]
    assert keystone["median"] == pytest.approx(truth, rel=0.1)
    assert keystone["null_median"] < truth / 10


@pytest.mark.parametrize(
    "simulate",
    [simulate_gradient, simulate_dominant_taxon, lambda rng: simulate_batches(rng)[0], simulate_two_habitats],
    ids=["gradient", "dominant taxon", "batches", "habitats"],
)
def test_only_planted_keystone_is_significant_under_latent_structure(simulate, short_perceptron_training):
    rng = np.random.default_rng(0)
    counts = build_frame(simulate(rng))
    assert get_significant(fit_and_rank(counts)) == []
    assert get_significant(fit_and_rank(plant_keystone(counts, rng).frame)) == [KEYSTONE]


@pytest.mark.parametrize("is_numeric", [False, True])
def test_confounder_is_reported_and_adjusting_for_it_removes_significance(is_numeric, short_perceptron_training):
    rng = np.random.default_rng(0)
    confounder = rng.normal(size=300) if is_numeric else rng.random(300) < 0.5
    counts = simulate_marker(rng, confounder, confounder + rng.normal(0, 0.3, 300) > 0.5)
    metadata = pd.DataFrame({"subject": counts.index, "missing": np.nan}, counts.index)
    metadata["confounder"] = confounder if is_numeric else np.where(confounder, "a", "b")
    metadata["noise"] = rng.choice(["x", "y", None], 300)
    unadjusted = fit_and_rank(counts, metadata=metadata)
    assert get_significant(unadjusted) == ["t000"]
    assert unadjusted["explained_by"]["t000"] == "confounder"
    adjusted = fit_and_rank(counts, metadata["confounder"], metadata)
    assert get_significant(adjusted) == []
    assert adjusted["median"]["t000"] < unadjusted["median"]["t000"] / 4


def test_level_estimates_show_where_an_effect_replicates(short_perceptron_training):
    rng = np.random.default_rng(0)
    labels = np.repeat(["a", "b", "c", "tiny"], [120, 120, 120, 6])
    present = rng.random(366) < 0.5
    counts = simulate_marker(rng, present & (labels != "c"), present)
    studies = pd.Series(labels, counts.index, name="study")
    # The studies are also `groups`, which must not reduce the sample size to four.
    ranking = fit_estimator(counts, studies, studies).rank_keystones(
        counts, metadata=studies.to_frame(), full_output=True
    )
    assert get_significant(ranking.to_frame()) == ["t000"]
    assert ranking.to_frame()["explained_by"]["t000"] == ""
    levels = ranking.by_level.query("feature_id == 't000'").set_index("level")
    assert levels["lower"][["a", "b"]].min() > 0.15 > levels["upper"]["c"]
    assert np.isnan(levels["median"]["tiny"])
    assert levels["agreement_p_value"][["a", "b"]].max() < 1e-6
    assert levels["agreement_p_value"]["c"] > 0.01
    assert levels["samples_with"].tolist() == pd.Series(present).groupby(labels).sum().tolist()


def test_misassigned_reads_are_not_significant(short_perceptron_training):
    ranking = fit_and_rank(simulate_misassigned_reads(np.random.default_rng(0)))
    assert ranking["median"]["variant"] > 3 * ranking["null_median"]["variant"]
    assert get_significant(ranking) == []


def test_untestable_taxa_have_a_reason_and_no_q_value(short_perceptron_training):
    is_disturbed = np.arange(200) < 4
    sites = np.arange(200) % 2
    counts = simulate_marker(np.random.default_rng(0), 3 * is_disturbed, ~is_disturbed)
    counts = counts.assign(always=1.0, local=sites, UNCLASSIFIED=5.0 * sites)
    ranking = fit_and_rank(counts, pd.Series(sites.astype(str), counts.index, name="site"))
    untested = ranking[ranking["status"] != "tested"]
    assert untested["status"].to_dict() == {
        "t000": "untestable: almost never absent",
        "always": "untestable: almost never absent",
        "local": "untestable: its presence follows the confounders",
    }
    assert untested["q_value"].isna().all()
    assert ranking["q_value"].count() == 29
    assert get_significant(ranking) == []
    assert ranking.loc["local", ["rank", "median", "null_median"]].isna().all()
    assert ranking["rank"].max() == len(ranking) - 1
    assert ranking["samples_without"]["t000"] == 4
    assert "UNCLASSIFIED" not in ranking.index


@pytest.mark.parametrize("noise", [0, 0.1], ids=["duplicates", "repeated samples"])
def test_replicates_do_not_count_as_independent_samples(noise):
    rng = np.random.default_rng(0)
    subjects = simulate_independent_taxa(rng, 24, 20, noise=1)
    counts = build_frame(np.repeat(subjects.to_numpy(), 8, axis=0) * rng.lognormal(0, noise, (192, 20)))
    groups = pd.Series(np.arange(192) // 8, counts.index, name="subject") if noise else None
    estimator = fit_estimator(counts, groups=groups)
    assert estimator.summary_["held_out_error"].iloc[0] > 0.25
    assert get_significant(estimator.rank_keystones(counts)) == []
    if noise:
        with assert_input_error("'subject'", "'new s0000'", "`groups`"):
            estimator.rank_keystones(counts.rename(index="new {}".format))
    else:
        with assert_input_error("copies", "'s0000'"):
            fit_estimator(counts[:8])


def test_only_planted_keystone_is_significant_with_run_number_as_covariate(short_perceptron_training):
    rng = np.random.default_rng(0)
    counts, runs = simulate_runs(rng)
    counts = plant_keystone(counts, rng).frame
    estimator = fit_estimator(counts, runs, method="log-linear", ensemble_size=4)
    tested = estimator.rank_keystones(counts)
    assert get_significant(tested) == [KEYSTONE]
    assert tested["rank"][KEYSTONE] == 1
    for ranking in (tested, estimator.set_params(null_refits=0).rank_keystones(counts)):
        assert ranking.loc["t000", ["rank", "median", "lower", "upper", "rank_lower", "rank_upper"]].isna().all()
        assert ranking.drop("t000")[["rank", "lower", "rank_upper"]].notna().all(axis=None)


def test_habitat_without_a_prevalent_taxon_is_not_ranked(short_perceptron_training):
    counts = simulate_independent_taxa(np.random.default_rng(0), 80)
    habitats = pd.Series(np.repeat(["a", "b"], 40), counts.index, name="habitat")
    counts["core"] = 1.0 * (habitats == "a")
    estimator = fit_estimator(counts, habitats=habitats, method="log-linear", min_prevalence=0.95)
    ranking = estimator.rank_keystones(counts, full_output=True)
    assert {habitat: list(table.index) for habitat, table in ranking.by_habitat.items()} == {"a": ["core"]}
