"""Training of the network on simulated batches, which makes its output approximate their posterior."""

from dataclasses import dataclass

import torch
from torch.utils.data import DataLoader, Dataset

from ...compute import show_progress
from ...stats.randomness import create_rng
from .graph import Graph, build_graph, join_graphs
from .level_statistics import sum_by
from .network import CONTAMINANT, MIXED, NATIVE, ContaminationNetwork, Posterior
from .optimizer import Muon
from .simulation.batches import simulate_batch
from .simulation.communities import TrainingStudies

_BATCHES_PER_STEP = 12
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.03
_WARMUP_STEPS = 50
# Above nearly every step's norm. Tighter clipping discounts rare large errors, and makes the network overconfident.
_MAX_GRADIENT_NORM = 3
_CONTROL_WEIGHT = 0.25  # of a batch's controls in the loss, against 1 for its samples
_PURITY = 0.99  # an entry with more than this fraction of one origin is not labelled as mixed


@dataclass(frozen=True)
class SimulatedSteps(Dataset):
    """For each training step, the graph of new simulated batches and its entries' true contaminant fractions."""

    studies: TrainingStudies
    step_count: int
    seed: int

    def __len__(self) -> int:
        return self.step_count

    def __getitem__(self, step: int) -> tuple[Graph, torch.Tensor]:
        rng = create_rng(self.seed, "decontamination", step)
        simulated = [simulate_batch(self.studies, rng) for _ in range(_BATCHES_PER_STEP)]
        fractions = [torch.as_tensor(fractions, dtype=torch.float32) for _, fractions in simulated]
        return join_graphs([build_graph(batch) for batch, _ in simulated]), torch.cat(fractions)


def compute_loss(graph: Graph, posteriors: list[Posterior], fractions: torch.Tensor) -> torch.Tensor:
    """Return the cross-entropy of the origins plus the absolute error of mixed fractions, averaged over rounds.

    An entry's weight depends on the observed data alone, so the loss is minimised by the true posterior.
    """
    rows, features, row_count = graph.entry_rows, graph.entry_features, len(graph.depths)
    roots = graph.abundances.sqrt()
    control_roots = sum_by(roots * (graph.row_weights * graph.is_control)[rows], features, len(graph.feature_batches))
    # Three equal terms: reads, rarer features, and the controls' features however little of them a sample has.
    terms = torch.stack([graph.abundances, roots, control_roots[features] * roots.sqrt()], dim=1)
    weights = (terms / (sum_by(terms, rows, row_count)[rows] + 1e-20)).mean(dim=1)
    groups = 2 * graph.row_batches + graph.is_control.long()
    row_weights = graph.row_weights / sum_by(graph.row_weights, groups, 2 * graph.batch_count)[groups]
    weights *= (row_weights * torch.where(graph.is_control > 0, _CONTROL_WEIGHT, 1))[rows] / graph.batch_count
    labels = torch.where(fractions < 1 - _PURITY, NATIVE, torch.where(fractions > _PURITY, CONTAMINANT, MIXED))
    loss = fractions.new_zeros(())
    for index, (logits, mixed_fractions) in enumerate(posteriors):
        cross_entropies = -logits.T.log_softmax(dim=0).gather(0, labels[None])[0]
        errors = (mixed_fractions - fractions).abs() * (labels == MIXED)
        loss = loss + 2**index * weights @ (cross_entropies + 3 * errors)
    return loss / (2 ** len(posteriors) - 1)


def train_network(
    studies: TrainingStudies, step_count: int, seed: int = 0, worker_count: int = 0
) -> ContaminationNetwork:
    """Train a new network for `step_count` steps, with `worker_count` other processes that simulate the batches."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = ContaminationNetwork()
    others = [
        parameter
        for parameter in network.parameters()
        if parameter.ndim == 1 or parameter is network.entry_output.weight
    ]
    matrices = [parameter for parameter in network.parameters() if all(parameter is not other for other in others)]
    optimizers = [Muon(matrices, _LEARNING_RATE, _WEIGHT_DECAY), torch.optim.AdamW(others, _LEARNING_RATE)]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / _WARMUP_STEPS, 1 - step / step_count)
        )
        for optimizer in optimizers
    ]
    steps = DataLoader(SimulatedSteps(studies, step_count, seed), batch_size=None, num_workers=worker_count)
    for graph, fractions in show_progress(steps, "Training"):
        network.zero_grad()
        compute_loss(graph, network(graph), fractions).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, error_if_nonfinite=True)
        for optimizer, schedule in zip(optimizers, schedules):
            optimizer.step()
            schedule.step()
    return network
