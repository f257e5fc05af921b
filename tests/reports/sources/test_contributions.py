import numpy as np
import pandas as pd

from q2_keystone_mst.core.sources.results.contributions import Contributions
from q2_keystone_mst.core.sources.simulation import BIOMES, simulate_genera
from tests.helpers import (
    EDGE_CASE_IDS,
    apply_edge_case_ids,
    assert_close,
    build_metadata,
    import_artifact,
    import_table,
)

BARS = "Sources by sample"
INTERVALS = "Largest sources"
SUNBURST = "Through the ontology"


def test_pipeline_report_matches_its_contributions(run, open_report, study):
    counts = apply_edge_case_ids(study.counts)
    metadata = study.metadata.set_axis(counts.index).assign(room=["=a", "<b>b</b>"] * 31, age=np.arange(62.0)[::-1] / 4)
    metadata["biome"] = metadata["biome"].str.replace("Skin", "<b>Skin")
    result = run("identify_sources", table=import_table(counts), metadata=build_metadata(metadata))
    page = open_report(result.visualization)
    contributions = result.contributions.view(Contributions)
    proportions = contributions.proportions
    assert "trained on 50 source samples from 5 biomes" in page.frame.inner_text("#methods")
    assert "numbers are shares" in page.headline
    assert "100%" in page.header_text
    page.select_option(BARS, "Sort by", "age")
    sinks = list(counts.index[:49:-1])
    assert set(EDGE_CASE_IDS) < set(sinks)
    assert [label[:12] for label in page.get_tick_labels(BARS, "x")] == [sink[:12] for sink in sinks]
    deepest_traces = {trace["name"]: trace for trace in page.get_traces(BARS)}
    assert_close(deepest_traces["Gut"]["y"], proportions.loc[sinks, BIOMES[2]], 1e-4)
    assert "<b>Skin" in page.get_panel(BARS).locator(".legendtext").all_text_contents()

    page.get_panel(BARS).locator(".nsewdrag").click(position={"x": 30, "y": 150}, force=True)
    intervals = page.download_table(INTERVALS).drop(columns="Shown").set_index("Source").astype(float)
    estimate = proportions.loc[sinks[0]]
    lower = contributions.lower.loc[sinks[0]]
    upper = contributions.upper.loc[sinks[0]]
    unknown = 1 - estimate.filter(regex=":.*:").sum()
    assert_close(intervals.loc["Unknown"], [unknown, lower["Unknown"], upper["Unknown"]], 1e-5)
    assert_close(intervals.loc["Gut"], [estimate[BIOMES[2]], lower[BIOMES[2]], upper[BIOMES[2]]])
    bar_labels = page.get_panel(INTERVALS).locator(".textpoint").all_text_contents()
    assert f"{intervals.loc['Gut', 'Share of reads']:.3f}" in bar_labels[intervals.index.get_loc("Gut")]

    page.select_option(BARS, "Layer", "2")
    page.select_option(BARS, "Group by", "room")
    page.select_option(INTERVALS, "Show", "Mean of =a")
    expected_means = proportions["root:Host"].groupby(metadata["room"]).mean()
    sectors = page.download_table(SUNBURST).set_index("Biome")["Share of reads"]
    assert_close(sectors["root:Host"], expected_means["=a"], 1e-4)
    assert_close(page.download_table("Group means").query("Source == 'Host'")["Share of reads"], expected_means)
    top_traces = {trace["name"]: trace for trace in page.get_traces(BARS)}
    assert_close(np.sum([trace["y"] for trace in top_traces.values()], axis=0), 1, 1e-4)
    assert top_traces["Unknown"]["marker"] == deepest_traces["Unknown"]["marker"]
    assert page.get_tick_labels(BARS, "x") == ["<b>b</b>", "=a"]
    page.get_panel(SUNBURST).locator("text.slicetext", has_text="Host").click(force=True)
    page.frame.wait_for_function(
        "() => [...document.querySelectorAll('.js-plotly-plot')].some(plot => plot.data[0].level === 'n2')"
    )
    page.check_all_controls()


def test_large_unknown_comes_first_and_indistinguishable_sources_are_merged(run, open_report):
    genera = simulate_genera(16)
    sources = genera[genera.index.str.startswith(("stool", "sea"))]
    sinks = (0.5 * genera[:4].to_numpy() + 0.5 * genera[genera.index.str.startswith("soil")][:4]).round()
    counts = pd.concat([sources, sinks])
    counts.iloc[1:16:2] = counts.iloc[0:16:2].to_numpy()
    biomes = ["Left", "Right"] * 8 + ["Sea"] * 16 + [np.nan] * 4
    metadata = pd.DataFrame({"biome": biomes, "role": ["source"] * 32 + ["sink"] * 4}, counts.index)
    result = run("identify_sources", table=import_table(counts), metadata=build_metadata(metadata))
    page = open_report(result.visualization)
    unknown = result.contributions.view(Contributions).unknown
    assert page.headline.startswith("On average")
    assert "resembles Soil in 4 samples" in page.headline
    assert page.frame.locator("h2").first.inner_text() == "Unknown by cause"
    rows = page.download_table("Unknown by sample").set_index("Sample")
    assert_close(rows["Another biome"][unknown.index], unknown["other_biome"])
    assert [trace["name"] for trace in page.get_traces(BARS)] == ["Left + Right", "Sea", "Unknown"]
    layer = run("extract_layer", contributions=result.contributions, layer=2).layer_table.view(pd.DataFrame)
    assert_close(layer["root:Left + Right"], [0.5] * 4, 0.1)
    page.check_all_controls()


def test_report_renders_one_sample_with_no_known_source(open_plot):
    proportions = pd.DataFrame({"root": 1.0, "root:A": 0.0}, ["s"])
    contributions = import_artifact("SampleData[SourceContributions]", proportions)
    page = open_plot("plot_contributions", contributions=contributions)
    assert page.headline.startswith("No known source")
    assert page.get_traces(BARS)[-1]["y"] == [1]


def test_calls_report_lists_every_sample(run, open_report):
    counts = simulate_genera(3)
    result = run("identify_biomes", table=import_table(counts.rename(index=dict(zip(counts.index, EDGE_CASE_IDS)))))
    page = open_report(result.visualization)
    calls = result.calls.view(pd.DataFrame)
    assert page.headline.startswith(f"{(calls['biome'] != 'root').sum()} of 12 samples got a call")
    rows = page.get_visible_rows("Calls by sample").set_index("Sample")
    assert set(rows.index) == set(calls.index)
    assert rows.loc["001", "Likeliest biome"] == "Fecal"
    page.check_all_controls()


def test_paired_sources_are_shown_over_numeric_and_categorical_times(run, open_report, open_plot):
    rng = np.random.default_rng(0)
    donors = rng.lognormal(0, 1, (8, 200)) * (rng.random((8, 200)) < 0.2)
    donors /= donors.sum(axis=1, keepdims=True)
    profiles = [np.c_[proportion * donors, np.full(8, 1 - proportion)] for proportion in (1, 0.4, 0.8)]
    counts = pd.DataFrame(rng.multinomial(5000, np.vstack(profiles)))
    counts = counts.rename(index="s{:02}".format, columns="asv{}".format)
    columns = {
        "role": ["Donor"] * 8 + ["patient"] * 16,
        "biome": "<b>donor",
        "family": np.arange(24.0) % 8,
        "week": np.repeat([np.nan, 1.0, 4.0], 8),
        "visit": [np.nan] * 8 + ["pre"] * 8 + ["post"] * 8,  # not in alphabetical order
    }
    metadata = build_metadata(pd.DataFrame(columns, counts.index))
    parameters = {"pair_column": "Family", "source_roles": ["donor"], "sink_roles": ["patient"], "time_column": "week"}
    result = run("identify_sources", table=import_table(counts), metadata=metadata, **parameters)
    page = open_report(result.visualization)
    assert page.headline.startswith("A sink's own <b>donor beats an unrelated one: 60% against")
    assert "no single sink can reach" in page.header_text
    methods = page.frame.inner_text("#methods")
    assert "16 sinks were matched by feature ID" in methods
    assert "network" not in methods
    assert "biomes" not in methods
    pairing = result.contributions.view(Contributions).pairing
    assert_close(page.download_table("Pairing by sink")["Unrelated share"], pairing["unrelated"])
    assert_close(page.download_table("Over time").query("Source == '<b>donor'")["Share of reads"], [0.4, 0.8], 0.02)
    page.check_all_controls()

    page = open_plot("plot_contributions", contributions=result.contributions, metadata=metadata, time_column="visit")
    assert_close(page.download_table("Over time").query("Source == '<b>donor'")["Share of reads"], [0.4, 0.8], 0.02)
    assert page.get_tick_labels("Over time", "x") == ["pre", "post"]
    assert {"pre", "post", "<b>donor"} < set(page.read_figure_texts("over-time"))
