"""The papers' models and training procedures in plain torch, written from their descriptions, as speed baselines."""

import time
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torchdiffeq import odeint

_CNODE2_BATCH_SIZE = 20
_VALIDATION_INTERVAL_STEPS = 20


class Cnode2(nn.Module):
    """cNODE2, with the authors' two linear layers and no activation, or with the equivalent single layer."""

    def __init__(self, taxon_count: int, layer_count: int = 2) -> None:
        super().__init__()
        self.fitness = nn.Sequential(*(nn.Linear(taxon_count, taxon_count) for _ in range(layer_count)))

    @classmethod
    def from_interactions(
        cls, interactions: np.ndarray, taxon_indices: np.ndarray, taxon_count: int, layer_count: int
    ) -> "Cnode2":
        """Build a model whose first layer has `interactions` at `taxon_indices`. Any second layer is the identity."""
        model = cls(taxon_count, layer_count)
        matrix = np.zeros((taxon_count, taxon_count), np.float32)
        matrix[np.ix_(taxon_indices, taxon_indices)] = interactions.T
        for layer, weights in zip(model.fitness, (torch.as_tensor(matrix), torch.eye(taxon_count))):
            layer.load_state_dict({"weight": weights, "bias": torch.zeros(taxon_count)})
        return model

    def forward(self, _time: torch.Tensor, compositions: torch.Tensor) -> torch.Tensor:
        """Compute the replicator equation's time derivative."""
        fitness = self.fitness(compositions)
        return compositions * (fitness - (compositions * fitness).sum(-1, keepdim=True))

    def predict(self, presence: torch.Tensor, rk4_steps: int = 0) -> torch.Tensor:
        """Integrate from uniform compositions to t = 1, with dopri5 if `rk4_steps` is 0."""
        options = {"method": "rk4", "options": {"step_size": 1 / rk4_steps}} if rk4_steps else {"method": "dopri5"}
        return odeint(self, presence / presence.sum(-1, keepdim=True), presence.new_tensor([0, 1]), **options)[-1]

    def compute_error(self, compositions: torch.Tensor, rk4_steps: int = 0) -> torch.Tensor:
        """Compute the mean Bray-Curtis dissimilarity between `compositions` and their predictions."""
        predicted = self.predict((compositions > 0).float(), rk4_steps)
        return (predicted - compositions).abs().sum(-1).mean() / 2

    @torch.no_grad()
    def solve_removals(self, presence: torch.Tensor, rk4_steps: int = 0) -> None:
        """Solve each sample's removals as one dense batch, and discard the results."""
        for sample_presence in presence:
            taxon_indices = sample_presence.nonzero()[:, 0]
            after_removal = sample_presence.repeat(len(taxon_indices), 1)
            after_removal[torch.arange(len(taxon_indices)), taxon_indices] = 0
            self.predict(after_removal, rk4_steps)


def train_cnode2(
    compositions: torch.Tensor, step_count: int = 1000, per_sample: bool = False, initial_model: Cnode2 | None = None
) -> Cnode2:
    """Train with Adam at 0.01, and return the checkpoint with the lowest error on a random fifth of the samples.

    With `per_sample`, the solver is called once for each sample of a batch, as the authors call it.
    """
    torch.manual_seed(0)
    model = initial_model or Cnode2(compositions.shape[1])
    permutation = torch.randperm(len(compositions))
    validation_count = len(compositions) // 5
    validation = compositions[permutation[:validation_count]]
    training = compositions[permutation[validation_count:]]
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    best_error = np.inf
    best_state = model.state_dict()
    for step in range(1, step_count + 1):
        batch = training[torch.randperm(len(training))[:_CNODE2_BATCH_SIZE]]
        optimizer.zero_grad()
        if per_sample:
            loss = torch.stack([model.compute_error(sample) for sample in batch]).mean()
        else:
            loss = model.compute_error(batch)
        loss.backward()
        optimizer.step()
        if step % _VALIDATION_INTERVAL_STEPS == 0:
            with torch.no_grad():
                error = float(model.compute_error(validation))
            if error < best_error:
                best_error = error
                best_state = {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(best_state)
    return model


def _build_relu_layers(*sizes: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for input_size, output_size in pairwise(sizes):
        layers += [nn.Linear(input_size, output_size), nn.ReLU()]
    return nn.Sequential(*layers)


class Onn(nn.Module):
    """ONN4MST's network, with a head for each ontology layer, and its optimizer."""

    def __init__(self, input_size: int, layer_sizes: list[int]) -> None:
        super().__init__()
        self.trunk = _build_relu_layers(input_size, 1024, 512)
        self.heads = nn.ModuleList(_build_relu_layers(512, 256, 128, 64) for _ in layer_sizes)
        self.integration_layers = nn.ModuleList(
            _build_relu_layers(64 + 128 * (layer_index > 0), 128) for layer_index in range(len(layer_sizes))
        )
        self.output_layers = nn.ModuleList(nn.Linear(128, size) for size in layer_sizes)
        self.optimizer = torch.optim.Adam(self.parameters(), 1e-4)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Compute the logits of all ontology layers, of shape (n_samples, sum(layer_sizes))."""
        trunk_output = self.trunk(inputs)
        hidden = inputs.new_empty(len(inputs), 0)
        logits = []
        for head, integration_layer, output_layer in zip(self.heads, self.integration_layers, self.output_layers):
            hidden = integration_layer(torch.cat([head(trunk_output), hidden], 1))
            logits.append(output_layer(hidden))
        return torch.cat(logits, 1)


def train_onn(model: Onn, inputs: torch.Tensor, labels: torch.Tensor, seconds: float) -> float:
    """Train on batches of 512 for about `seconds`, and return the elapsed time. Another call resumes training."""
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        batch_indices = torch.randint(len(inputs), (512,))
        model.optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(inputs[batch_indices]), labels[batch_indices]).backward()
        model.optimizer.step()
    return time.perf_counter() - start
