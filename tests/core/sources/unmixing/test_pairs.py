import numpy as np
import pandas as pd
import pytest
from scipy.stats import wilcoxon

from q2_keystone_mst.core.sources.unmixing.pairs.cohort import compute_cohort_tests
from q2_keystone_mst.core.sources.unmixing.pairs.design import PairDesign
from tests.helpers import assert_input_error


def test_one_donor_serves_several_patients():
    pairs = pd.Series(
        {"d1": "p1, P2", "d2": "p3", "b1": "p1", "air": None, "s1": "p1", "s2": "p2", "s3": "p3"}, name="id"
    )
    design = PairDesign.from_metadata(pairs, pairs.index[:4], np.array([0, 0, 1, 2]), pairs.index[4:])
    assert design.own == [{0: (0,), 1: (2,)}, {0: (0,)}, {0: (1,)}] and list(design.shared) == [3]
    assert design.unrelated(0, 0) == [(1,)] and design.unrelated(0, 1) == []


@pytest.mark.parametrize(("value", "parts"), [("p9", ["'s2'", "'p9'", "'p1'"]), ("p1,p2", ["'s2'", "several"])])
def test_a_sink_with_no_source_or_two_values_is_refused(value, parts):
    pairs = pd.Series({"d1": "p1", "s1": "p1", "s2": value}, name="id")
    with assert_input_error(*parts):
        PairDesign.from_metadata(pairs, pairs.index[:1], np.zeros(1, int), pairs.index[1:])


def test_shared_sources_serve_an_empty_pair_value_and_not_an_unmatched_one():
    pairs, kinds = pd.Series({"mother": "p1", "ward": None, "s1": "p1", "s2": None}, name="id"), np.arange(2)
    assert PairDesign.from_metadata(pairs, pairs.index[:2], kinds, pairs.index[2:]).own == [{0: (0,)}, {}]
    with assert_input_error("'s2'", "'pl'", "'p1'", "leave its value empty"):
        PairDesign.from_metadata(pairs.fillna({"s2": "pl"}), pairs.index[:2], kinds, pairs.index[2:])


@pytest.mark.parametrize("ids", [["1.1", "1.10"], ["20240101123456781", "20240101123456782"]])
def test_numeric_pair_ids_are_never_merged(ids):
    pairs, kinds = pd.Series(ids * 2, ["m1", "m2", "s1", "s2"], name="family"), np.zeros(2, int)
    assert PairDesign.from_metadata(pairs, pairs.index[:2], kinds, pairs.index[2:]).own == [{0: (0,)}, {0: (1,)}]
    with assert_input_error("'family'", "#q2:types"):
        PairDesign.from_metadata(pairs.astype(float), pairs.index[:2], kinds, pairs.index[2:])


def test_one_donors_patients_count_once():
    beaten = [1] * 50 + [0.9, 0.8, 0.3]
    pairing = pd.DataFrame({"source_samples": [*"a" * 50, *"bcd"], "beaten": beaten})
    tests = compute_cohort_tests(pairing.assign(biome="donor", share=0.5, unrelated=0.2, p_value=0.2))
    assert tests["p_value"]["donor"] == wilcoxon([0.5, 0.4, 0.3, -0.2], alternative="greater").pvalue
