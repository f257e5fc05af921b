import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import build_frame
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.covariates import check_estimable, select_sample_covariates
from q2_keystone_mst.core.keystones.inference.removal_pairs import average_replicates, find_removal_pairs
from q2_keystone_mst.core.keystones.models.fitting import fit_assembly_model
from q2_keystone_mst.core.keystones.models.habitats import AssemblyModel
from q2_keystone_mst.core.keystones.scoring.prediction import predict_composition
from tests.helpers import assert_input_error


@pytest.mark.parametrize("method", ["cnode2", "steady-state", "mlp", "log-linear"])
def test_every_method_learns_covariate_effects(method, tmp_path):
    rng = np.random.default_rng(0)
    present = (rng.random((150, 8)) < 0.7) | (np.arange(8) < 3)
    metadata = pd.DataFrame({"medium": rng.choice(["1", "01"], 150), "pH": rng.uniform(5, 8, 150)})
    shifts = np.outer(metadata["medium"] == "1", np.eye(8)[0] * 1.5) + np.outer(metadata["pH"] - 6.5, np.eye(8)[1])
    frame = build_frame(present * np.exp(shifts))
    metadata.index = frame.index
    training_table = Table.from_frame(frame[:120])
    test_table = Table.from_frame(frame[120:])
    communities = Communities.from_table(training_table, covariates=metadata)
    fit_assembly_model(communities, method=method, ensemble_size=2).save(tmp_path)
    model = AssemblyModel.load(tmp_path)

    def compute_error(table, covariates):
        predicted = predict_composition(model, table, covariates=covariates).relative_abundances
        return abs(predicted - table.relative_abundances).sum() / 2 / len(table)

    assert compute_error(test_table, metadata) < 0.03
    assert compute_error(test_table, None) > 0.12  # a new sample then has the training mean
    assert compute_error(training_table, None) == compute_error(training_table, metadata)
    with assert_input_error("'agar'", "'medium'", "'s0120'", "'01'"):
        compute_error(test_table, metadata.assign(medium="agar"))


def test_errors_name_invalid_covariates():
    samples = pd.Index([f"s{index}" for index in range(10)])
    metadata = pd.DataFrame({"age": [np.nan, *range(9)], "site": "gut", "subject": samples}, samples)
    for names, frame, message_parts in (
        (["age"], None, ["'age'", "`metadata`"]),
        (["Age"], metadata, ["'Age'", "'age'"]),
        (["age"], metadata, ["'age'", "'s0'", "no value"]),
        (["site"], metadata[1:], ["'s0'", "missing from the metadata"]),
        (["site"], metadata, ["'site'", "same in every sample"]),
        (["subject"], metadata, ["'subject: 10'", "`groups`"]),
    ):
        with assert_input_error(*message_parts):
            check_estimable(select_sample_covariates(frame, names, samples))


def test_measured_removals_are_paired_within_a_medium():
    table = Table.build([[1, 1, 1], [1, 2, 1], [1, 1, 0], [3, 1, 0], [0, 1, 1]], list("abcde"), list("xyz"))
    communities = average_replicates(
        Communities.from_table(table, covariates=pd.DataFrame({"medium": list("ABABC")}, table.samples))
    )
    assert find_removal_pairs(communities).to_numpy().tolist() == [[0, 2, 2], [1, 3, 2]]
    assert len(average_replicates(Communities.from_table(table))) == 3
