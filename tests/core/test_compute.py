import pytest
import threadpoolctl
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from q2_keystone_mst.core.compute import CPU, use_compute_resources
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.models.predictor import Predictor
from q2_keystone_mst.core.keystones.scoring.scores import score_keystones
from q2_keystone_mst.core.sources.sinks import match_sinks
from q2_keystone_mst.core.sources.tracking import track_sources
from tests.helpers import assert_input_error


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_raises():
    with assert_input_error("no GPU", "'cpu'"), use_compute_resources("cuda"):
        pass


class _OperationRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.__name__.split(".")[0].rstrip("_"))
        return operation(*args, **(kwargs or {}))


def test_scoring_and_tracking_use_no_sum_that_is_nondeterministic_on_a_gpu(models, communities, source_model, study):
    with _OperationRecorder() as recorder:
        score_keystones(models["cnode2"], communities)
        Predictor(models["mlp"].habitats[""], communities, CPU).find_strongest_responses()
        track_sources(match_sinks(source_model, Table.from_frame(study.sinks)))
    assert "baddbmm" in recorder.names and not recorder.names & {"index_add", "scatter_add", "bincount", "put"}


def test_threads_are_limited_in_every_library_and_then_restored():
    previous_count = torch.get_num_threads()
    torch.set_num_threads(2)
    with use_compute_resources("cpu", 1):
        assert {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())} == {1}
    assert torch.get_num_threads() == 2
    torch.set_num_threads(previous_count)
