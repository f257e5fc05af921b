import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import build_frame
from q2_keystone_mst import __version__
from q2_keystone_mst.core.keystones.inference.ranking import Ranking
from q2_keystone_mst.core.keystones.scoring.results import Keystoneness
from q2_keystone_mst.reports.keystones.ranking import build_keystones_report
from tests.helpers import (
    apply_edge_case_ids,
    assert_close,
    assert_input_error,
    build_keystoneness,
    build_metadata,
    build_metadata_column,
    import_artifact,
    import_table,
)

BOX_PLOT = "Highest-ranked taxa"
HEATMAP = "Keystoneness by sample"
NETWORK = "Who affects whom"


def test_pipeline_report_matches_its_artifacts(run, open_report, simulation):
    counts = apply_edge_case_ids(simulation.table.to_frame())
    table = import_table(counts)
    metadata = pd.DataFrame({"<i>site</i>": ["=a", "<b>b</b>"] * 60, "age": np.arange(120) / 4}, counts.index)
    lineages = pd.Series({"taxon16": "k__Bacteria; g__Blautia; s__producta"}, name="Taxon").rename_axis("Feature ID")
    result = run(
        "identify_keystones",
        table=table,
        gene_content=import_artifact("GeneContent", simulation.gene_content.set_axis(counts.columns)),
        taxonomy=import_artifact("FeatureData[Taxonomy]", lineages),
        metadata=build_metadata(metadata),
        method="cnode2",
        ensemble_size=3,
        null_refits=10,
    )
    page = open_report(result.visualization)
    ranking = result.ranking.view(pd.DataFrame)
    fit = result.assembly_model.view(pd.DataFrame).iloc[0]
    names = list(ranking.rename({"taxon16": "Blautia producta"}).index)
    assert "supported" in page.headline
    assert f"{fit['held_out_error']:.3f}" in page.header_text
    assert f"{fit['no_interaction_error']:.3f}" in page.header_text
    assert [label[:20] for label in page.get_tick_labels(BOX_PLOT)] == [name[:20] for name in names]
    medians = [median for trace in page.get_traces(BOX_PLOT) for median in trace.get("median", [])]
    assert_close(sorted(medians), ranking["median"][::-1])
    functional_medians = [y for trace in page.get_traces("Structural against functional") for y in trace["y"]]
    assert_close(sorted(functional_medians), sorted(ranking["functional_median"]))

    ranking_panel = page.get_panel("Ranking")
    ranking_panel.get_by_role("button", name="Next").click()
    assert page.get_visible_rows("Ranking")["Taxon"].tolist() == names[12:]
    ranking_panel.get_by_role("button", name="Previous").click()
    ranking_panel.get_by_text("MAD").click()
    assert_close(page.get_visible_rows("Ranking")["MAD"], sorted(ranking["mad"])[:12])
    ranking_panel.get_by_role("searchbox").fill("BLAUTIA")
    ranking_panel.locator("tbody tr").click()
    assert set(page.download_table("Ranking")["Taxon"]) == {name.replace("=1", "'=1") for name in names}

    all_edges = run("infer_interactions", assembly_model=result.assembly_model, table=table)[0].view(pd.DataFrame)
    edges = all_edges.query("q_value <= 0.05 and (source == 'taxon16' or target == 'taxon16')")
    assert_close(page.download_table(NETWORK)["Effect"], sorted(edges["effect"], reverse=True))
    positive_trace, negative_trace = page.get_traces(NETWORK)
    assert positive_trace["x"].count(-1) == len(edges.query("effect > 0 and target == 'taxon16'")) > 0
    assert len(negative_trace["x"]) == (edges["effect"] < 0).sum() > 0
    # `interactions` must give the same network without a ranking.
    keystoneness = result.keystoneness.view(Keystoneness)
    reports = [
        build_keystones_report(keystoneness, result.ranking.view(Ranking), lineages),
        build_keystones_report(keystoneness, taxonomy=lineages, edges=all_edges),
    ]
    networks = [panel for report in reports for panel in report.panels if panel["title"] == NETWORK]
    assert networks[0] == networks[1]

    page.select_option(HEATMAP, "Order by", "age")
    scores = keystoneness.scores.pivot(index="feature_id", columns="sample_id", values="keystoneness")
    assert_close(page.get_traces(HEATMAP)[0]["z"], scores.loc[ranking.index, counts.index])
    page.select_option(HEATMAP, "Order by", "<i>site</i>")
    assert page.get_tick_labels(HEATMAP, "x") == ["<b>b</b>", "=a"]

    methods = page.frame.inner_text("#methods")
    assert "by the neural ordinary differential equation cNODE2" in methods
    assert "from 3 bootstrap refits" in methods
    assert f"({fit['training_steps']} steps)" in methods
    assert f"q2-keystone-mst {__version__} (QIIME 2 20" in methods
    assert "Rumelhart" not in methods
    assert (page.directory / "methods.txt").read_text().startswith(methods)
    assert "Benjamini and Hochberg 1995. J R" in page.frame.inner_text("footer")
    text_styles = page.read_figure_texts("highest-ranked-taxa")
    assert set(names) < set(text_styles)
    assert [text for text, style in text_styles.items() if "italic" in style] == ["Blautia producta"]
    page.check_all_controls()


def test_ranking_and_model_reports_are_split_by_habitat(run, open_report, open_plot, simulation):
    habitats = build_metadata_column(["<u>a"] * 60 + ["b"] * 57 + ["tiny"] * 3, simulation.table.samples)
    table = import_table(simulation.table.to_frame())
    parameters = {"method": "steady-state", "ensemble_size": 0, "null_refits": 0}
    result = run("identify_keystones", table=table, habitats=habitats, **parameters)
    page = open_report(result.visualization)
    page.select_option(BOX_PLOT, "Habitat", "b")
    expected_medians = result.ranking.view(pd.DataFrame)["median[b]"].nlargest(12)
    assert_close(page.get_visible_rows("Ranking")["Median keystoneness"], expected_medians)
    assert "Highest-ranked taxa (habitat: <u>a)" in page.read_figure_texts("highest-ranked-taxa-habitat-u-a")
    assert page.frame.inner_text("#methods").count("Lotka-Volterra") == 2
    assert "tiny (3)" in page.header_text
    assert "No taxon was tested" in page.headline

    page = open_plot("plot_assembly_model", assembly_model=result.assembly_model)
    fit = result.assembly_model.view(pd.DataFrame).loc["<u>a"]
    errors = fit[["held_out_error", "nearest_assemblage_error", "no_interaction_error"]].astype(float)
    assert_close(page.get_traces("Error beside the baselines")[0]["x"], errors)
    page.check_all_controls()


@pytest.mark.usefixtures("short_perceptron_training")
def test_report_shows_confounders_untestable_taxa_and_replication(run, open_report):
    rng = np.random.default_rng(0)
    has_diet = rng.random(200) < 0.5
    abundances = rng.lognormal(size=(200, 20)) * (rng.random((200, 20)) < 0.7)
    abundances[:, 0] = has_diet ^ (rng.random(200) < 0.05)
    abundances[:, 1] = 1
    abundances[:, 2:8] *= np.exp(np.outer(has_diet, [1.5, -1.5] * 3))
    frame = build_frame(abundances)
    columns = {"<i>diet</i>": np.where(has_diet, "a", "b"), "study": ["<b>x</b>", "=y"] * 100}
    metadata = build_metadata(pd.DataFrame(columns, frame.index))
    table = import_table(frame)
    result = run("identify_keystones", table=table, metadata=metadata, covariates=["study"], method="log-linear")
    page = open_report(result.visualization)
    ranking = result.ranking.view(Ranking)
    assert page.headline.startswith("1 of 20 ranked taxa is supported")
    assert "Other metadata may explain" in page.headline
    assert "<i>diet</i> would explain away 't000'" in page.header_text
    assert "Adjusted for 'study'" in page.header_text
    rows = page.download_table("Ranking").set_index("Taxon")
    assert rows.loc["t001", ["Supported", "Status"]].tolist() == ["untestable", "untestable: almost never absent"]
    assert_close(rows["Null expectation"], ranking.to_frame()["null_median"])
    assert_close(page.get_traces("Replication")[0]["z"][0], ranking.by_level.query("feature_id == 't000'")["median"])
    assert page.get_tick_labels("Replication", "x") == ["<b>x</b>", "=y"]
    page.check_all_controls()


def test_headline_states_that_no_keystone_is_supported(run, open_report, open_plot):
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(20, 5))).rename(index=str, columns=str)
    result = run("identify_keystones", table=import_table(frame), method="cnode2", ensemble_size=2)
    page = open_report(result.visualization)
    assert page.headline.startswith("No keystones are supported. The model does not beat")
    assert "Every score is zero" in page.header_text
    assert (result.ranking.view(pd.DataFrame)["supported"] == "no").all()
    page.check_all_controls()
    page = open_plot("plot_assembly_model", assembly_model=result.assembly_model)
    assert page.frame.locator(".empty:visible").count() == 1


def test_report_renders_one_sample_and_one_taxon(open_plot):
    scores = pd.DataFrame({"sample_id": ["s"], "feature_id": "t", "abundance": 0.5, "impact": 0.0, "keystoneness": 0.0})
    page = open_plot("plot_keystones", keystoneness=import_artifact("Keystoneness[Structural]", scores))
    assert page.get_tick_labels(BOX_PLOT) == ["t"]


def test_report_counts_unranked_taxa_and_does_not_clip_outliers(open_plot):
    scores = pd.DataFrame(np.random.default_rng(0).random((40, 24)) / 100).rename(index=str, columns="t{:02}".format)
    scores.iloc[2:, 21:] = np.nan
    scores.iloc[0, 0] = 0.9
    keystoneness = import_artifact("Keystoneness[Structural]", build_keystoneness(scores))
    page = open_plot("plot_keystones", keystoneness=keystoneness)
    assert "3 of the 24 scored taxa are not ranked" in page.header_text
    assert not page.get_panel("Lowest-ranked taxa").count()
    assert page.get_traces(HEATMAP)[0]["zmax"] == 0.9
    assert "95%: " in page.get_traces(BOX_PLOT)[-1]["hovertext"][0]


def test_ranking_and_interactions_of_other_taxa_are_rejected():
    keystoneness = build_keystoneness(pd.DataFrame(0.1, ["s1", "s2"], ["a", "b"]))
    with assert_input_error("`ranking`", "'c'"):
        build_keystones_report(keystoneness, Ranking({"": pd.DataFrame({"rank": 1}, ["c"])}))
    with assert_input_error("`interactions`", "'c'"):
        build_keystones_report(keystoneness, edges=pd.DataFrame({"source": ["c"], "target": "a", "supported": "yes"}))
