import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.sources.decontamination.design import (
    build_adjacency,
    find_controls,
    get_column,
    parse_concentrations,
    split_batches,
)
from tests.helpers import assert_input_error

IDS = pd.Index(["s1", "s2", "s3", "c1", "c2"])
IS_CONTROL = np.array([False, False, False, True, True])


def build_column(*values):
    return pd.Series(values, IDS, name="column")


@pytest.mark.parametrize(
    ("values", "control_values"),
    [
        (["stool", "stool", "skin", "Blank", "PCR"], ["Blank", "PCR"]),
        ([None, None, None, "blank ", "BLANK"], ["Blank"]),
        ([0.0, 0.0, np.nan, 1.0, 1.0], ["1"]),
        ([False, False, False, True, True], ["TRUE"]),
    ],
)
def test_controls_are_found_in_any_spelling(values, control_values):
    np.testing.assert_array_equal(find_controls(IDS, build_column(*values), control_values), IS_CONTROL)


def test_columns_are_found_in_any_unambiguous_letter_case():
    metadata = pd.DataFrame({"Kind": ["a"], "well": ["b"], "WELL": ["c"]})
    assert [get_column(metadata, name, "parameter")[0] for name in ("kind", "WELL")] == ["a", "c"]
    with assert_input_error("`parameter` is 'Well'", "'well', 'WELL'"):
        get_column(metadata, "Well", "parameter")


def test_invalid_control_values_are_rejected():
    column = build_column("stool", "stool", "stool", "Blank", "Blank")
    with assert_input_error("'Blanc'", "'stool', 'Blank'"):
        find_controls(IDS, column, ["Blank", "Blanc"])
    with assert_input_error("`control_values`", "'stool', 'Blank'"):
        find_controls(IDS, column, [])
    with assert_input_error("'c1', 'c2' are not in the table", "filtering"):
        find_controls(IDS[:3], column, ["Blank"])
    with assert_input_error("Every sample"):
        find_controls(IDS, column, ["Blank", "stool"])


def test_a_control_with_no_batch_is_in_every_batch():
    batches = split_batches(IDS, IS_CONTROL, build_column(1, 1, 2, 2, np.nan))
    assert [list(rows) for rows in batches] == [[0, 1, 4], [2, 3, 4]]


@pytest.mark.parametrize(
    ("values", "fragments"),
    [
        (["a", "a", "b", "a", "a"], ["Batch 'b'", "'s3'", "every batch"]),
        (["a", None, "a", "a", "a"], ["no value", "'s2'"]),
        (["a", "a", "a", "a", "A"], ["'A', 'a'", "letter case"]),
        ([1.1, 1.1, 1.2, 1.1, 1.2], ["read as numbers"]),
    ],
)
def test_invalid_batches_are_rejected(values, fragments):
    with assert_input_error(*fragments):
        split_batches(IDS, IS_CONTROL, build_column(*values))


def test_concentrations_below_the_detection_limit_become_half_of_the_smallest():
    concentrations = parse_concentrations(IDS, IS_CONTROL, build_column("4e-1", " 0", "NA", "too low", "0.01"))
    np.testing.assert_array_equal(concentrations, [0.4, 0.2, np.nan, np.nan, np.nan])


def test_invalid_concentrations_are_rejected():
    with assert_input_error("'s1', 's3'", "'1,5', '<0.1'", "Write 0"):
        parse_concentrations(IDS, IS_CONTROL, build_column("1,5", "2", "<0.1", None, None))
    with assert_input_error("No sample has a positive concentration"):
        parse_concentrations(IDS, IS_CONTROL, build_column(0, 0, None, 1, 1))


@pytest.mark.parametrize(
    ("wells", "expected_links"),
    [
        (["A1", "b02", "B4", "B 1", "A12"], [(3, 0), (3, 1)]),
        (["p1_A1", "P2-A1", "N/A", "P1:A2", "p2 B02"], [(3, 0), (4, 1)]),
        ([None] * 5, []),
    ],
)
def test_controls_are_linked_to_the_samples_around_them(wells, expected_links):
    assert list(zip(*build_adjacency(build_column(*wells), IS_CONTROL).nonzero())) == expected_links


def test_invalid_wells_are_rejected():
    with assert_input_error("'s2', 'c2'", "'17', 'Z3'"):
        build_adjacency(build_column("A1", 17.0, "A3", "A4", "Z3"), IS_CONTROL)
    with assert_input_error("'s1'", "'c1'", "plate"):
        build_adjacency(build_column("A1", "A2", "A3", "a01", "A5"), IS_CONTROL)
