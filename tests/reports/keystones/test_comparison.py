import numpy as np
import pandas as pd

from q2_keystone_mst.actions.examples import create_artifact
from tests.helpers import assert_close, build_keystoneness, build_metadata_column, import_artifact


def test_comparison_report_shows_effect_and_sample_sizes(open_plot):
    comparison = create_artifact("comparison")
    page = open_plot("plot_comparison", comparison=comparison)
    effect_sizes = [x for trace in page.get_traces("Keystoneness") for x in trace["x"]]
    assert_close(sorted(effect_sizes), sorted(comparison.view(pd.DataFrame)["effect_size"].dropna()))
    assert "'control' has 30 samples of 30 subjects, against 30 of 30 in 'case'" in page.header_text
    page.check_all_controls()


def test_validation_report_shows_predictions_and_their_correlation(open_plot):
    validation = create_artifact("validation")
    pairs = validation.view(pd.DataFrame).dropna()
    page = open_plot("plot_validation", validation=validation)
    assert_close(page.get_traces("Predicted removals")[0]["y"], pairs["predicted"])
    assert "the same by abundance alone" in page.header_text
    downloaded = page.download_table("Predicted removals")["Predicted keystoneness"]
    assert [float(value) for value in downloaded if value] == pairs["predicted"].tolist()
    assert f"{pairs['predicted'].corr(pairs['measured'], 'spearman'):.2f}" in page.headline
    page.check_all_controls()


def test_each_group_is_reported_against_the_reference(run, open_plot):
    groups = np.repeat(["a", "b", "ref"], 20)
    taxa = ["Escherichia_coli", "not in a", "not in b", *"xyz"]
    scores = pd.DataFrame(np.random.default_rng(0).random((60, 6)) / 10, columns=taxa).rename(index=str)
    scores.loc[groups == "a", ["Escherichia_coli", "not in a"]] += [0.5, np.nan]
    scores.loc[groups == "b", "not in b"] = np.nan
    keystoneness = import_artifact("Keystoneness[Structural]", build_keystoneness(scores))
    column = build_metadata_column(groups, scores.index)
    (comparison,) = run("compare_keystones", keystoneness=keystoneness, column=column, reference="ref")
    page = open_plot("plot_comparison", comparison=comparison)
    assert "In 'a' keystoneness is higher for 1 and lower for 0" in page.headline
    assert "1\nfound on one side only (a)" in page.header_text
    table = page.download_table("All taxa").set_index(["Group", "Taxon"])
    assert table.loc[("a", "Escherichia_coli"), ["Reference", "Differs", "Higher in"]].tolist() == ["ref", "yes", "a"]
    assert table.loc[("a", "not in a"), "Differs"] == "untested"
    assert set(page.download_table("Prevalence")["Reference"]) == {"ref"}
    page.get_panel("All taxa").get_by_role("searchbox").fill("escherichia COLI ")
    assert page.get_visible_rows("All taxa")["Taxon"].tolist() == ["Escherichia_coli"]
