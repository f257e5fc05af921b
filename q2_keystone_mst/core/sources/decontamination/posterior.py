"""The posterior of a batch of any size, and the decision of which reads to remove."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ...data.tables import replace_nonzero_values
from .batch import MAX_CONTROLS, MAX_SAMPLES, Batch
from .graph import build_graph
from .network import CONTAMINANT, MIXED, ContaminationNetwork

PARAMETERS_PATH = Path(__file__).parent / "trained" / "parameters.npz"
# Chosen on the tuning half of the benchmark's cases. docs/benchmarks.md has the ablation.
MIN_PROBABILITY = 0.85


class EntryPosterior(NamedTuple):
    """The distribution of each entry's contaminant fraction. Every array has shape (n_entries,)."""

    contaminant_probabilities: np.ndarray  # that the fraction is 1
    mixed_probabilities: np.ndarray  # that it is between 0 and 1
    mixed_fractions: np.ndarray  # its value in that case

    def compute_means(self) -> np.ndarray:
        """Return the probability that a read of each entry is a contaminant."""
        return self.contaminant_probabilities + self.mixed_probabilities * self.mixed_fractions

    def compute_lower_bounds(self, probability: float = MIN_PROBABILITY) -> np.ndarray:
        """Return the largest fraction of each entry that is contaminant with at least this `probability`."""
        has_contaminants = self.contaminant_probabilities + self.mixed_probabilities >= probability
        return np.where(self.contaminant_probabilities >= probability, 1, has_contaminants * self.mixed_fractions)


@cache
def load_network(path: Path = PARAMETERS_PATH) -> ContaminationNetwork:
    """Load and cache the network at `path`, which by default is the packaged one."""
    with torch.device("meta"):  # random initialisation would advance the caller's generator
        network = ContaminationNetwork()
    with np.load(path) as arrays:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()}, assign=True)
    return network


def save_network(network: ContaminationNetwork, path: Path = PARAMETERS_PATH) -> None:
    """Write the parameters that `load_network` reads."""
    np.savez_compressed(path, **{name: tensor.numpy() for name, tensor in network.state_dict().items()})


@torch.inference_mode()
def infer_posterior(batch: Batch, network: ContaminationNetwork) -> EntryPosterior:
    """Apply `network` to a batch with at least one sample and one control.

    A row that is in several blocks gets the mean of their results.
    """
    totals = np.zeros((4, batch.counts.nnz))
    entry_indices = replace_nonzero_values(batch.counts, np.arange(batch.counts.nnz))
    for rows in _split_blocks(batch):
        logits, mixed_fractions = network(build_graph(batch.select_rows(rows)))[-1]
        probabilities = logits.T.softmax(dim=0)
        outputs = [probabilities[CONTAMINANT], probabilities[MIXED], mixed_fractions, torch.ones(len(logits))]
        totals[:, entry_indices[rows].data] += torch.stack(outputs).numpy()
    return EntryPosterior(*(totals[:3] / totals[3]))


def _split_blocks(batch: Batch) -> Iterator[np.ndarray]:
    """Yield the rows of blocks of the sizes in training, which bounds memory. Every row is in at least one.

    Rows are distributed in the order of their diversity, so each block is representative and IDs have no effect.
    """
    order = np.lexsort((batch.depths, batch.relative_abundances.sqrt().sum(axis=1).A1.round(6)))
    samples, controls = order[~batch.is_control[order]], order[batch.is_control[order]]
    sample_parts, control_parts = math.ceil(len(samples) / MAX_SAMPLES), math.ceil(len(controls) / MAX_CONTROLS)
    for index in range(max(sample_parts, control_parts)):
        yield np.r_[samples[index % sample_parts :: sample_parts], controls[index % control_parts :: control_parts]]
