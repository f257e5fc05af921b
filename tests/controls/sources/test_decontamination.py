"""Reads removed as contaminants, and cross-contamination from samples into negative controls."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.contamination_cases import build_case, draw_reads, load_knights_samples
from benchmarks.decontamination import measure_salter_dilutions, run_case, score_removal
from benchmarks.source_control_data import simulate_counts, simulate_sequencing_run
from tests.helpers import requires_data

pytestmark = pytest.mark.filterwarnings("ignore:Reads that probably came from samples")


def run_simulation(native, contaminants, controls):
    case = build_case("", "", native, contaminants, controls)
    removed, record = run_case(case)
    return score_removal(case, removed.to_numpy()), record


@pytest.mark.parametrize("seed", range(3))
def test_clean_samples_lose_nothing_and_no_cross_contamination_is_reported(seed):
    native, _, controls = simulate_sequencing_run(has_cross_contamination=False, seed=seed)
    assert (native.any() & controls.any()).any()
    scores, record = run_simulation(native, 0 * native, controls)
    assert scores["native kept"] == 1
    assert not record.list_warnings()
    assert record.features.query("amount > 0")["probability"].max() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_contaminants_are_removed_and_cross_contamination_is_traced_to_its_samples(seed):
    scores, record = run_simulation(*simulate_sequencing_run(has_cross_contamination=True, seed=seed))
    assert scores["native kept"] > 0.99
    assert scores["removed, of all"] > 0.8
    assert list(record.controls["most_similar_sample"]) == ["sample00", "sample01", "sample02"]
    np.testing.assert_allclose(record.controls["cross_contamination"], 0.8, atol=0.1)


def test_cross_contaminated_controls_remove_nothing_from_clean_samples():
    native, _, controls = simulate_sequencing_run(has_cross_contamination=True, seed=0)
    scores, record = run_simulation(native, 0 * native, controls)
    assert scores["native kept"] == 1
    np.testing.assert_allclose(record.controls["cross_contamination"], 0.8, atol=0.1)


def test_contaminants_that_the_control_missed_are_removed_from_a_dilution_series():
    contaminant_reads = np.geomspace(20, 16_000, 9).astype(int)
    native = simulate_counts("sample", slice(0, 8), 20_000 - contaminant_reads, 9, noise=0.1)
    contaminants = simulate_counts("sample", slice(40, 160), contaminant_reads, 9, noise=1)
    control = simulate_counts("blank", slice(40, 160), 50_000, 1, noise=1) * (np.arange(160) % 2)
    scores, record = run_simulation(native, contaminants, control)
    assert scores["native kept"] > 0.999
    assert scores["removed, of all"] > 0.95
    reasons = record.features.query("removed > 100 and control_abundance == 0")["reason"]
    assert (reasons == "Not in controls; rises with the other contaminants").mean() > 0.8


def build_false_controls(samples, rng):
    """Return clean samples with a control of native reads: few molecules, another sample, and a single feature."""
    return [
        (samples, draw_reads(draw_reads(samples[:1], 20, rng), 2000, rng)),
        (samples[1:], draw_reads(samples[:1], 2000, rng)),
        (samples, pd.DataFrame({samples.sum().idxmax(): [200]})),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_control_of_native_reads_removes_nothing(seed):
    samples = simulate_counts("sample", slice(0, 100), 10_000, 20, noise=1, seed=seed)
    for native, control in build_false_controls(samples, np.random.default_rng(seed)):
        assert run_simulation(native, 0 * native, control)[0]["native kept"] > 0.99


@requires_data
def test_a_control_of_real_stool_removes_nothing():
    for native, control in build_false_controls(load_knights_samples("Fecal"), np.random.default_rng(0)):
        assert run_simulation(native, 0 * native, control)[0]["native kept"] > 0.98


@requires_data
def test_real_dilutions_are_decontaminated():
    scores = measure_salter_dilutions()
    assert scores["native kept"].min() > 0.98
    assert scores["removed, in controls"].mean() > 0.95
    assert scores["removed, of all"].min() > 0.85
