"""The graph neural network that approximates the posterior of each entry's origin."""

from typing import NamedTuple

import torch
from torch import nn

from .graph import Graph
from .level_statistics import (
    ENTRY_STATISTIC_COUNT,
    FEATURE_STATISTIC_COUNT,
    ROW_STATISTIC_COUNT,
    compute_level_statistics,
    sum_by,
)
from .observed_statistics import ENTRY_INPUT_COUNT, FEATURE_INPUT_COUNT, ROW_INPUT_COUNT

NATIVE, MIXED, CONTAMINANT = range(3)
ROUND_COUNT = 4
_ENTRY_WIDTH = 32
_FEATURE_WIDTH = 48
_ROW_WIDTH = 64


class Posterior(NamedTuple):
    """The distribution of each entry's contaminant fraction.

    Attributes
    ----------
    logits : Tensor of shape (n_entries, 3)
        Of a fraction of 0 (`NATIVE`), between 0 and 1 (`MIXED`) and 1 (`CONTAMINANT`).
    mixed_fractions : Tensor of shape (n_entries,)
        The median fraction if the entry is mixed.
    """

    logits: torch.Tensor
    mixed_fractions: torch.Tensor

    def compute_means(self) -> torch.Tensor:
        """Return the expected contaminant fraction of each entry."""
        probabilities = self.logits.T.softmax(dim=0)
        return probabilities[MIXED] * self.mixed_fractions + probabilities[CONTAMINANT]


def _create_mlp(input_width: int, hidden_width: int, output_width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_width, hidden_width), nn.ReLU(), nn.Linear(hidden_width, output_width))


def _normalize_by(weights: torch.Tensor, indices: torch.Tensor, count: int) -> torch.Tensor:
    return weights / (sum_by(weights, indices, count)[indices] + 1e-20)


class ContaminationNetwork(nn.Module):
    """Alternate between `compute_level_statistics` and message passing over a batch's graph.

    All rounds share their parameters. Every aggregation is a weighted mean, so the order of rows and features has no
    effect, and time and memory are linear in the number of entries.
    """

    def __init__(self) -> None:
        super().__init__()
        row_inputs = ROW_INPUT_COUNT + ROW_STATISTIC_COUNT + 2 * _ENTRY_WIDTH + 2 * _ROW_WIDTH
        feature_inputs = FEATURE_INPUT_COUNT + FEATURE_STATISTIC_COUNT + 2 * _ENTRY_WIDTH
        self.row_update = _create_mlp(row_inputs, 2 * _ROW_WIDTH, _ROW_WIDTH)
        self.batch_update = _create_mlp(3 * _ROW_WIDTH + 2 * _FEATURE_WIDTH, 2 * _ROW_WIDTH, _ROW_WIDTH)
        self.feature_input = nn.Linear(feature_inputs, 2 * _FEATURE_WIDTH)
        self.feature_output = nn.Linear(2 * _FEATURE_WIDTH, _FEATURE_WIDTH)
        self.batch_to_feature = nn.Linear(_ROW_WIDTH, 2 * _FEATURE_WIDTH)
        self.row_to_entry = nn.Linear(2 * _ROW_WIDTH, _ENTRY_WIDTH)
        self.feature_to_entry = nn.Linear(_FEATURE_WIDTH, _ENTRY_WIDTH)
        self.entry_input = nn.Linear(ENTRY_INPUT_COUNT + ENTRY_STATISTIC_COUNT, _ENTRY_WIDTH)
        self.entry_hidden = nn.Linear(_ENTRY_WIDTH, _ENTRY_WIDTH)
        self.entry_output = nn.Linear(_ENTRY_WIDTH, 4)
        self.row_norm = nn.LayerNorm(_ROW_WIDTH)
        self.batch_norm = nn.LayerNorm(_ROW_WIDTH)

    def forward(self, graph: Graph, round_count: int = ROUND_COUNT) -> list[Posterior]:
        """Return the posterior after each round."""
        rows, features = graph.entry_rows, graph.entry_features
        row_count, feature_count = len(graph.row_batches), len(graph.feature_batches)
        batch_count = graph.batch_count
        # Samples and controls are averaged separately: an even index is for samples, and the next one for controls.
        is_control = graph.is_control.long()
        row_groups, entry_groups = 2 * graph.row_batches + is_control, 2 * features + is_control[rows]
        row_weights = _normalize_by(graph.row_weights, row_groups, 2 * batch_count)[:, None]
        entry_weights = _normalize_by(graph.row_weights[rows], entry_groups, 2 * feature_count)[:, None]
        abundance_weights = _normalize_by(graph.abundances**0.75, rows, row_count)[:, None]
        feature_weights = sum_by(abundance_weights * row_weights[rows], entry_groups, 2 * feature_count).view(-1, 2)

        entry_states = graph.abundances.new_zeros((len(rows), _ENTRY_WIDTH))
        row_states = graph.abundances.new_zeros((row_count, _ROW_WIDTH))
        batch_states = graph.abundances.new_zeros((batch_count, _ROW_WIDTH))
        fractions = graph.initial_fractions
        posteriors = []
        for _ in range(round_count):
            statistics = compute_level_statistics(graph, fractions)
            entry_inputs = self.entry_input(torch.cat([graph.entry_inputs, statistics.entries], dim=1))
            messages = torch.relu(entry_inputs + entry_states)

            pooled = sum_by(messages * entry_weights, entry_groups, 2 * feature_count).view(feature_count, -1)
            feature_inputs = self.feature_input(torch.cat([graph.feature_inputs, statistics.features, pooled], dim=1))
            feature_inputs += self.batch_to_feature(batch_states).index_select(0, graph.feature_batches)
            feature_states = torch.relu(self.feature_output(torch.relu(feature_inputs)))

            profile_weights = _normalize_by(statistics.control_profile**0.75, graph.feature_batches, batch_count)
            row_inputs = [
                graph.row_inputs,
                statistics.rows,
                sum_by(messages * abundance_weights, rows, row_count),
                sum_by(messages * profile_weights[features, None], rows, row_count),
                row_states,
                batch_states[graph.row_batches],
            ]
            row_states = self.row_norm(row_states + self.row_update(torch.cat(row_inputs, dim=1)))

            weighted_features = (feature_weights[:, :, None] * feature_states[:, None]).flatten(1)
            batch_inputs = [
                sum_by(row_states * row_weights, row_groups, 2 * batch_count).view(batch_count, -1),
                sum_by(weighted_features, graph.feature_batches, batch_count),
                batch_states,
            ]
            batch_states = self.batch_norm(batch_states + self.batch_update(torch.cat(batch_inputs, dim=1)))

            from_rows = self.row_to_entry(torch.cat([row_states, batch_states[graph.row_batches]], dim=1))
            from_features = self.feature_to_entry(feature_states)
            hidden = entry_inputs + from_rows.index_select(0, rows) + from_features.index_select(0, features)
            entry_states = self.entry_hidden(torch.relu(hidden))
            outputs = self.entry_output(torch.relu(entry_states))
            posteriors.append(Posterior(outputs[:, :3], torch.sigmoid(outputs[:, 3] - statistics.log_excess)))
            fractions = posteriors[-1].compute_means().detach()
        return posteriors
