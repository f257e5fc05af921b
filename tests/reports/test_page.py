import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.results.contributions import Contributions
from tests.helpers import build_metadata, import_artifact

CONTRIBUTIONS_TYPE = "SampleData[SourceContributions]"
SAMPLES = pd.Index([f"sample-{index:05}" for index in range(15_000)])


@pytest.fixture(scope="module")
def large_metadata():
    levels = np.random.default_rng(0).choice(list("abcdef"), (len(SAMPLES), 8))
    return build_metadata(pd.DataFrame(levels, SAMPLES).add_prefix("column"))


def test_figure_files_contain_names_as_untruncated_literal_text(open_plot):
    names = ["$5 to $10", "_hidden", r"$\alpha$", "A very long name " * 2 + "of a biome", "名"]
    proportions = pd.DataFrame(0.1, ["$x^2$", "s"], [f"root:{name}" for name in names]).assign(root=1.0)
    page = open_plot("plot_contributions", contributions=import_artifact(CONTRIBUTIONS_TYPE, proportions))
    assert {*names, "Unknown", "0.5"} < set(page.read_figure_texts("mean-of-all-samples-layer-2"))
    assert {"$x^2$", *names[:3]} < set(page.read_figure_texts("sources-by-sample-layer-2"))
    assert not page.frame.locator("#methods").count()  # imported contributions record no model


def test_type_ahead_selects_a_menu_option(open_plot):
    proportions = pd.DataFrame({"root": 1.0, "root:A": np.linspace(0, 1, 12)}).rename(index="s{}".format)
    page = open_plot("plot_contributions", contributions=import_artifact(CONTRIBUTIONS_TYPE, proportions))
    page.get_panel("Largest sources").locator('select[name="Show"]').press_sequentially("Sample s11")
    assert page.download_table("Largest sources").iloc[0].tolist() == ["Sample s11", "A", "1"]


def test_large_keystone_report_is_small_and_downloads_exact_values(open_plot, large_metadata):
    scores = pd.DataFrame({"sample_id": SAMPLES.repeat(8)})
    scores["feature_id"] = [f"{index % 4000:032}" for index in scores.index]
    scores = scores.assign(abundance=0.1, impact=0.5, keystoneness=np.random.default_rng(0).random(len(scores)) / 2)
    keystoneness = import_artifact("Keystoneness[Structural]", scores)
    page = open_plot("plot_keystones", keystoneness=keystoneness, metadata=large_metadata)
    assert page.script_bytes < 20e6
    stored = keystoneness.view(pd.DataFrame).set_index(["sample_id", "feature_id"])["keystoneness"]
    medians = page.download_table("Ranking").set_index("Feature ID")["Median keystoneness"].map(float)
    assert medians.to_dict() == stored.groupby("feature_id").median().to_dict()
    cells = page.download_table("Keystoneness by sample").set_index(["Sample", "Taxon"])["Keystoneness"].astype(float)
    assert len(cells) == 30 * 30
    assert (cells == stored[cells.index]).all()


def test_large_source_report_is_small_and_downloads_exact_values(open_plot, large_metadata):
    ontology = Ontology(f"root:a{index % 4}:b{index % 28}:c{index}" for index in range(100))
    leaf_proportions = np.random.default_rng(0).dirichlet(np.ones(100), len(SAMPLES))
    proportions = pd.DataFrame(leaf_proportions @ ontology.ancestry[-100:], SAMPLES, ontology.paths).round(6)
    bounds = proportions.round(1)
    contributions = import_artifact(CONTRIBUTIONS_TYPE, Contributions(proportions, lower=bounds, upper=bounds))
    page = open_plot("plot_contributions", contributions=contributions, metadata=large_metadata)
    assert page.script_bytes < 30e6
    assert len(page.get_traces("Sources by sample")[0]["y"]) == 125
    page.select_option("Sources by sample", "Sort by", "column3")
    downloaded = page.download_table("Sources by sample").set_index("Sample").astype(float)
    pd.testing.assert_frame_equal(downloaded, proportions, check_names=False, check_exact=True)
    search = page.get_panel("Largest sources").get_by_role("searchbox")
    search.fill("1432")
    search.press("1")
    row = page.download_table("Largest sources").set_index("Source").loc["c7"]
    assert row["Shown"] == "Sample sample-14321"
    assert float(row["Share of reads"]) == proportions.loc["sample-14321", "root:a3:b7:c7"]
