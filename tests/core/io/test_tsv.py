import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.io.tsv import read_tsv, write_tsv
from tests.helpers import EDGE_CASE_IDS


def test_tsv_round_trip_is_lossless_and_escapes_formulas(tmp_path):
    text = [*EDGE_CASE_IDS, "", "'=x", "-a", "@b", "'plain", "tab\there"]
    frame = pd.DataFrame({"id": text, "=value": np.r_[np.nan, np.random.default_rng(0).normal(size=len(text) - 1)]})
    write_tsv(frame, tmp_path / "table.tsv")
    pd.testing.assert_frame_equal(read_tsv(tmp_path / "table.tsv", ["id"]), frame)
    cells = pd.read_csv(tmp_path / "table.tsv", sep="\t", header=None, dtype=str, na_filter=False)
    assert not cells[0].str.match(r"[=+@-]").any() and cells[1][0] == "'=value"


@pytest.mark.parametrize("seed", range(3))
def test_tsv_numbers_are_exact_in_any_mix_of_columns(seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(9, 6)) * 10.0 ** rng.integers(-300, 300, (9, 6)), columns=list("abcdef"))
    frame = frame.mask(rng.random(frame.shape) < 0.2).assign(c="null,\r[x]", d=np.arange(9), g=[np.inf, 1, 2][seed])
    for expected in (frame, frame[["a"]]):
        write_tsv(expected, tmp_path / "table.tsv")
        actual = pd.read_csv(tmp_path / "table.tsv", sep="\t", float_precision="round_trip")
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
