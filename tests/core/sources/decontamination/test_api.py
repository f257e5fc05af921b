import biom
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from benchmarks.decontamination import simulate_large_run
from q2_keystone_mst import decontaminate
from q2_keystone_mst.core.sources.results.decontamination import Decontamination
from q2_keystone_mst.core.sources.simulation import simulate_contaminated_run
from tests.helpers import assert_input_error

COUNTS, METADATA = simulate_contaminated_run()
SAMPLES = COUNTS[METADATA["kind"] == "Sample"]
IS_REAGENT = COUNTS.columns.str.startswith("reagent")


def run_decontaminate(counts=COUNTS, metadata=METADATA, **options):
    return decontaminate(counts, metadata, "kind", ["Blank"], **options)


def expand_entries(entries, template):
    table = entries.pivot(index="sample_id", columns="feature_id", values="amount")
    return table.reindex(index=template.index, columns=template.columns).fillna(0)


def test_the_outputs_sum_to_the_table():
    cleaned, record = run_decontaminate()
    removed = expand_entries(record.removed, SAMPLES)
    np.testing.assert_array_equal(cleaned + removed, SAMPLES)
    np.testing.assert_array_equal(expand_entries(record.control_counts, COUNTS[16:]), COUNTS[16:])
    assert removed.any(axis=None)
    assert not (cleaned % 1).any(axis=None)
    np.testing.assert_array_equal(record.samples["removed"], removed.sum(axis=1))
    np.testing.assert_allclose(record.samples["removed_fraction"], removed.sum(axis=1) / 10_000)
    np.testing.assert_array_equal(record.features["removed"], removed.sum()[record.features["feature_id"]])


def test_the_evidence_matches_a_direct_computation():
    record = run_decontaminate(concentration_column="concentration")[1]
    features = record.features.set_index("feature_id")
    abundances = COUNTS.div(COUNTS.sum(axis=1), axis=0)
    np.testing.assert_allclose(features["control_abundance"], abundances[16:].mean()[features.index])
    np.testing.assert_allclose(features["sample_prevalence"], (SAMPLES > 0).mean()[features.index])
    for feature_id in ("reagent03", "native25"):
        roots = np.sqrt(abundances[feature_id][:16])
        other_levels = abundances.loc[:, IS_REAGENT].drop(columns=feature_id, errors="ignore").sum(axis=1)[:16]
        expected = stats.pearsonr(roots, np.log(METADATA["concentration"][:16])).statistic
        assert features["concentration_correlation"][feature_id] == pytest.approx(expected)
        expected = stats.pearsonr(roots, np.sqrt(other_levels)).statistic
        assert features["contaminant_correlation"][feature_id] == pytest.approx(expected, abs=0.02)
    assert features["reason"]["reagent03"] == (
        "More abundant in controls than in samples; rises with the other contaminants; falls as DNA concentration rises"
    )
    assert features["reason"]["native25"].startswith("Not in controls")


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_table_has_no_effect_and_is_kept(seed):
    shuffled = COUNTS.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    cleaned = run_decontaminate(shuffled)[0]
    assert list(cleaned.index) == [name for name in shuffled.index if name in SAMPLES.index]
    assert_frame_equal(cleaned.reindex_like(SAMPLES), run_decontaminate()[0], check_exact=True)


def test_integer_ids_and_biom_tables_give_the_same_result():
    expected = run_decontaminate()[0]
    counts = COUNTS.reset_index(drop=True).set_axis(range(80), axis=1)
    cleaned = run_decontaminate(counts, METADATA.reset_index(drop=True))[0]
    assert cleaned.index.equals(pd.RangeIndex(16))
    np.testing.assert_allclose(cleaned, expected, atol=1)
    table = run_decontaminate(biom.Table(COUNTS.T.to_numpy(), COUNTS.columns, COUNTS.index))[0]
    np.testing.assert_array_equal(table.to_dataframe(dense=True).T.loc[expected.index, expected.columns], expected)


def test_relative_frequencies_are_renormalized():
    cleaned, record = run_decontaminate(COUNTS.div(COUNTS.sum(axis=1), axis=0))
    expected = SAMPLES * ~IS_REAGENT
    np.testing.assert_allclose(cleaned.sum(axis=1), 1)
    assert (cleaned - expected.div(expected.sum(axis=1), axis=0)).abs().sum(axis=1).mean() < 0.02
    assert not record.summary.has_counts


def test_empty_samples_controls_and_features_are_kept_and_have_no_effect():
    counts = COUNTS.assign(absent=0).reindex([*COUNTS.index, "failed", "empty blank"], fill_value=0)
    metadata = pd.concat([METADATA, pd.DataFrame({"kind": ["Sample", "Blank"]}, ["failed", "empty blank"])])
    with pytest.warns(Warning, match="No reads remain in 'failed'"):
        cleaned, record = run_decontaminate(counts, metadata)
    assert list(cleaned.index) == [*SAMPLES.index, "failed"]
    np.testing.assert_array_equal(cleaned.iloc[:16, :80], run_decontaminate()[0])
    assert record.controls.set_index("sample_id")["amount"]["empty blank"] == 0


def test_a_batch_whose_controls_are_empty_is_unchanged():
    counts = COUNTS.mul(COUNTS.index != "blank0", axis=0)
    metadata = METADATA.assign(plate=[*"a" * 4, *"b" * 12, *"abb"])
    with pytest.warns(Warning, match="nothing was removed from 'sample00', 'sample01', 'sample02', 'sample03'\\."):
        cleaned, _ = run_decontaminate(counts, metadata, batch_column="plate")
    np.testing.assert_array_equal(cleaned[:4], SAMPLES[:4])
    np.testing.assert_array_equal(cleaned[4:], run_decontaminate(COUNTS[metadata["plate"] == "b"])[0])


def test_a_control_in_a_batch_with_no_sample_is_reported():
    with pytest.warns(Warning, match="not used: 'blank2'"):
        cleaned, _ = run_decontaminate(metadata=METADATA.assign(plate=[*"a" * 18, "b"]), batch_column="plate")
    np.testing.assert_array_equal(cleaned, run_decontaminate(COUNTS[:-1])[0])


def test_a_batch_of_several_blocks_is_decontaminated():
    table, metadata = simulate_large_run(200)
    features = decontaminate(table, metadata, "is_control", True)[1].features
    sums = features.groupby(features["feature_id"].str.startswith("contaminant"))[["removed", "amount"]].sum()
    assert sums["removed"][True] > 0.95 * sums["amount"][True]
    assert sums["removed"][False] < 0.005 * sums["amount"][False]


def test_the_record_survives_saving(tmp_path):
    taxonomy = pd.Series("k__Bacteria; g__Ralstonia", ["reagent03"])
    record = run_decontaminate(taxonomy=taxonomy, well_column="well")[1]
    assert "Ralstonia" in set(record.features["taxon"])
    record.save(tmp_path)
    loaded = Decontamination.load(tmp_path)
    assert loaded.summary == record.summary
    for name in ("samples", "features", "controls", "removed", "control_counts"):
        assert_frame_equal(getattr(loaded, name), getattr(record, name), check_dtype=False)


@pytest.mark.parametrize(
    ("arguments", "fragments"),
    [
        ({"batch_column": "plate"}, ["`batch_column` is 'plate'", "'kind', 'concentration', 'well'"]),
        ({"metadata": METADATA[1:]}, ["'sample00'", "missing from the metadata"]),
        ({"counts": COUNTS.T}, ["transposed"]),
        ({"counts": COUNTS.assign(native00=-1)}, ["negative", "'native00'"]),
        ({"counts": COUNTS > 0}, ["counts or relative abundances"]),
        ({"counts": COUNTS.clip(upper=1)}, ["counts or relative abundances"]),
        ({"counts": COUNTS.mul(METADATA["kind"] == "Blank", axis=0)}, ["'sample00'", "has any reads"]),
    ],
)
def test_invalid_inputs_are_rejected(arguments, fragments):
    with assert_input_error(*fragments):
        run_decontaminate(**arguments)
