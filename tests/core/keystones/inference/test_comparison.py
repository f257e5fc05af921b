import numpy as np
import pandas as pd
import pytest
from scipy import stats

from q2_keystone_mst.core.keystones.inference.comparison import ComparisonDesign, compare_keystones
from tests.helpers import assert_input_error, build_keystoneness


def compare_scores(scores, labels, subjects=None, covariates=None, **options):
    keystoneness = build_keystoneness(scores)
    names = None if covariates is None else list(covariates)
    design = ComparisonDesign.from_metadata(keystoneness, labels, subjects, covariates, names)
    return compare_keystones(keystoneness, design, **options)


def draw_scores(sample_count, taxon_count):
    return pd.DataFrame(np.random.default_rng(0).random((sample_count, taxon_count)) / 2).rename(index="s{:03}".format)


def test_difference_is_significant_and_untestable_taxa_have_a_status():
    scores = draw_scores(60, 4).set_axis(["higher", "equal", "cases", "rare"], axis=1)
    labels = pd.Series(["case"] * 20 + ["control"] * 40, scores.index)
    scores.loc[:"s019", "higher"] += 0.3
    scores.loc["s020":, "cases"] = np.nan
    scores.loc["s002":"s057", "rare"] = np.nan
    result = compare_scores(scores, labels, reference="control", permutations=999)
    assert result["status"].to_dict() == {
        "higher": "tested",
        "equal": "tested",
        "cases": "only in group",
        "rare": "too few subjects",
    }
    assert result["q_value"]["higher"] < 0.01 < result["q_value"]["equal"]
    assert np.isnan(result["difference"]["cases"])
    assert result["prevalence_q_value"]["cases"] < 0.01
    assert result["prevalence_difference"]["cases"] == 1
    u_statistic = stats.mannwhitneyu(scores["higher"][:20], scores["higher"][20:]).statistic
    assert result["effect_size"]["higher"] == pytest.approx(2 * u_statistic / 800 - 1)
    with assert_input_error("'unknown'", "'case'"):
        compare_scores(scores, labels, reference="unknown")


@pytest.mark.parametrize("is_paired", [False, True])
def test_type_one_error_is_controlled_with_repeated_samples(is_paired):
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(24), 4)
    scores = pd.DataFrame(rng.random((24, 400))[subjects] * 0.9 + rng.random((96, 400)) * 0.1)
    labels = pd.Series(np.where(np.arange(96) % 4 == 0 if is_paired else subjects < 6, "a", "b"))
    declared_rate, undeclared_rate = (
        (compare_scores(scores, labels, groups, permutations=499)["p_value"] < 0.05).mean()
        for groups in (pd.Series(subjects), None)
    )
    assert 0.02 < declared_rate < 0.08
    # Undeclared subjects make a paired test conservative and an unpaired one liberal.
    assert undeclared_rate < 0.01 if is_paired else undeclared_rate > 0.2


@pytest.mark.parametrize(("group_size", "lower", "upper"), [(20, 0, 1.7e-5), (3, 0.09, 0.11)])
def test_p_value_of_one_separated_taxon_among_600_is_limited_only_by_sample_size(group_size, lower, upper):
    scores = draw_scores(2 * group_size, 600)
    scores.iloc[:group_size, 0] += 0.5
    result = compare_scores(scores, pd.Series(np.repeat(["a", "b"], group_size), scores.index))
    assert lower < result["p_value"][0] < upper  # 3 against 3 has 20 arrangements, and two are as extreme
    assert (result["q_value"][0] <= 0.05) == (group_size == 20)


@pytest.mark.parametrize("is_numeric", [False, True])
def test_covariate_removes_confounded_differences_and_keeps_the_true_one(is_numeric):
    rng = np.random.default_rng(1)
    confounder = rng.random(200) if is_numeric else np.arange(200) % 2
    is_case = rng.random(200) < 0.2 + 0.6 * confounder
    scores = draw_scores(200, 200).add(0.3 * confounder, axis=0)
    scores[0] += 0.2 * is_case
    labels = pd.Series(np.where(is_case, "disease", "control"), scores.index)
    assert (compare_scores(scores, labels, permutations=499)["q_value"] <= 0.05).mean() > 0.4
    covariates = pd.DataFrame({"confounder": confounder if is_numeric else confounder.astype(str)}, scores.index)
    result = compare_scores(scores, labels, covariates=covariates, permutations=499)
    assert list(result.index[result["q_value"] <= 0.05]) == [0]
    assert (result["p_value"] < 0.05).mean() < 0.09
    assert result["difference"][0] > 0.1
    assert abs(result["effect_size"][1:].mean()) < 0.03


def test_samples_with_missing_labels_are_excluded_and_counted():
    scores = draw_scores(40, 5)
    labels = pd.Series(["a"] * 12 + ["b"] * 20 + [np.nan] * 8, scores.index, name="state")[:-2]
    subjects = pd.Series(np.arange(40) // 2, scores.index)
    result = compare_scores(scores, labels, subjects)
    count_columns = ["samples_group", "subjects_group", "samples_reference", "samples_left_out"]
    assert result[count_columns].iloc[0].tolist() == [20, 10, 12, 8]
    pd.testing.assert_frame_equal(result.assign(samples_left_out=0), compare_scores(scores[:32], labels, subjects))
    with assert_input_error("No scored sample", "'s000'", "'other s000'"):
        compare_scores(scores, labels.rename(index="other {}".format))


def test_errors_name_small_groups_and_confounded_groups():
    scores = draw_scores(42, 3)
    with assert_input_error("fewer: 'z: 2'.", "blank"):
        compare_scores(scores, pd.Series([*np.repeat(list("abcdefghij"), 4), "z", "z"], scores.index))
    labels = pd.Series(["a", "b"] * 21, scores.index)
    with assert_input_error("'study'", "both 'b' and 'a'"):
        compare_scores(scores, labels, covariates=labels.to_frame("study"))
