"""Source trackers that run on the CPU, with the thread count of the benchmark run."""

from typing import Any

import torch

from q2_keystone_mst.core.sources.estimator import SourceTracker
from q2_keystone_mst.core.sources.model import SourceModel


def create_tracker(**parameters: Any) -> SourceTracker:
    """Create an unfitted tracker with these constructor `parameters`."""
    return SourceTracker(device="cpu", threads=torch.get_num_threads(), **parameters)


def wrap_model(model: SourceModel, **parameters: Any) -> SourceTracker:
    """Create a tracker that predicts with a fitted `model`."""
    return SourceTracker.from_model(model, device="cpu", threads=torch.get_num_threads(), **parameters)
