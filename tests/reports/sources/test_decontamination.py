import pandas as pd
import pytest

from q2_keystone_mst import decontaminate
from q2_keystone_mst.core.sources.results.decontamination import Decontamination
from q2_keystone_mst.core.sources.simulation import simulate_contaminated_run
from q2_keystone_mst.reports.sources.decontamination import build_decontamination_report
from tests.helpers import apply_edge_case_ids, assert_close, build_metadata, import_table

COUNTS, METADATA = simulate_contaminated_run()
IS_CONTROL = (METADATA["kind"] == "Blank").to_numpy()[:, None]
IS_REAGENT = COUNTS.columns.str.startswith("reagent")


def test_the_report_matches_the_record(run, open_report):
    counts = apply_edge_case_ids(COUNTS.iloc[:, ::-1])
    inputs = {"table": import_table(counts), "metadata": build_metadata(METADATA.set_axis(counts.index))}
    columns = {"control_column": "kind", "control_values": ["Blank"], "concentration_column": "concentration"}
    results = run("decontaminate", **inputs, **columns)
    record = results.record.view(Decontamination)
    page = open_report(results.visualization)
    assert f"{record.samples['removed_fraction'].mean():.1%} of the average sample" in page.headline
    expected_fractions = record.samples["removed_fraction"].sort_values(ascending=False)
    assert_close(page.get_traces("Removed from each sample")[0]["x"], expected_fractions)
    features = page.get_visible_rows("Features")
    assert_close(features["Probability"], record.features["probability"][:12])
    assert list(features["Reason"]) == list(record.features["reason"][:12])
    assert list(page.get_visible_rows("Negative controls")["Control"]) == list(record.controls["sample_id"])
    assert "DNA concentration" in (page.directory / "methods.txt").read_text()
    page.check_all_controls()


CLEAN_COUNTS = COUNTS * (IS_CONTROL | ~IS_REAGENT)


@pytest.mark.filterwarnings("ignore:No negative control", "ignore:Reads that probably came from samples")
@pytest.mark.parametrize(
    ("counts", "reason"),
    [
        (COUNTS * ~IS_CONTROL, "No negative control has any reads"),
        (CLEAN_COUNTS, "No feature of the negative controls is in any sample"),
        (pd.concat([CLEAN_COUNTS[:16], CLEAN_COUNTS[:3].set_axis(COUNTS.index[16:])]), "look like the samples"),
        (CLEAN_COUNTS.assign(reagent00=COUNTS["reagent00"] * IS_CONTROL[:, 0] + COUNTS["native25"]), "proportions"),
    ],
)
def test_the_report_says_why_nothing_was_removed(counts, reason, tmp_path):
    report = build_decontamination_report(decontaminate(counts, METADATA, "kind", "Blank")[1])
    assert report.summary.startswith("Nothing was removed. ")
    assert reason in report.summary
    report.write(tmp_path)
    assert reason in (tmp_path / "index.html").read_text()
