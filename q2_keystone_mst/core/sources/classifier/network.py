"""The ontology-aware neural network, after Zha et al. 2022."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ...compute import build_aggregation_matrix, split_range, to_tensor
from ...data.tables import replace_nonzero_values
from ...io.model_files import Arrays
from ..features.encoder import FeatureMatching
from ..model import SourceModel
from ..ontology.output_nodes import build_output_nodes
from ..ontology.tree import Ontology

_BATCH_SIZE = 2048


class OntologyNetwork(nn.Module):
    """A multilayer perceptron with a hierarchical softmax: each node divides its probability among its children.

    Parameters
    ----------
    ontology : Ontology
    sources : ndarray of shape (n_sources,)
        Ontology nodes.
    weights : dict of str to ndarray
        `layers.{index}.weight` of shape (fan_out, fan_in) and `layers.{index}.bias` of shape (fan_out,).
    """

    parent_nodes: Tensor  # (n_outputs,)
    parent_matrix: Tensor  # (n_outputs, n_nodes)
    path_matrix: Tensor  # (n_outputs, n_sources)

    def __init__(self, ontology: Ontology, sources: np.ndarray, weights: Arrays) -> None:
        super().__init__()
        shapes = [weights[f"layers.{index}.weight"].shape for index in range(len(weights) // 2)]
        self.layers = nn.ModuleList(nn.Linear(fan_in, fan_out) for fan_out, fan_in in shapes)
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        nodes, parents = build_output_nodes(ontology, sources)
        is_on_path = np.where(nodes == parents, sources[:, None] == nodes, ontology.ancestry[np.ix_(sources, nodes)])
        self.register_buffer("parent_nodes", torch.as_tensor(parents))
        self.register_buffer("parent_matrix", build_aggregation_matrix(self.parent_nodes, len(ontology)))
        self.register_buffer("path_matrix", torch.as_tensor(is_on_path.T, dtype=torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        """Compute the log probability of each source.

        Parameters
        ----------
        inputs : Tensor of shape (n_samples, n_inputs)

        Returns
        -------
        Tensor of shape (n_samples, n_sources)
        """
        *hidden_layers, output_layer = self.layers
        for layer in hidden_layers:
            inputs = layer(inputs).relu()
        logits = output_layer(inputs)
        parents = self.parent_nodes.expand_as(logits)
        maxima = logits.new_zeros(len(logits), self.parent_matrix.shape[1])
        maxima = maxima.scatter_reduce(1, parents, logits.detach(), "amax", include_self=False)
        logits = logits - maxima.gather(1, parents)
        return (logits - (logits.exp() @ self.parent_matrix @ self.parent_matrix.T).log()) @ self.path_matrix

    def get_weights(self) -> Arrays:
        """Return the parameters as the constructor's `weights`."""
        return {name: values.detach().cpu().numpy() for name, values in self.named_parameters()}


def compute_network_inputs(
    values: sparse.csr_matrix, is_matched: np.ndarray, clade_matrix: sparse.csr_matrix
) -> sparse.csr_matrix:
    """Compute fourth roots of clade sums, as fractions of the matched reads. The root gives rare taxa more weight.

    Parameters
    ----------
    values : csr_matrix of shape (n_samples, n_features)
        Counts or relative abundances.
    is_matched : ndarray of shape (n_features,)
    clade_matrix : csr_matrix of shape (n_features, n_inputs)

    Returns
    -------
    csr_matrix of shape (n_samples, n_inputs)
    """
    totals = values @ is_matched
    fractions = sparse.diags(1 / np.where(totals > 0, totals, 1)) @ (values @ clade_matrix)
    return replace_nonzero_values(fractions, np.sqrt(np.sqrt(fractions.data, dtype=np.float32)))


@dataclass(frozen=True)
class Classifier:
    """A network with the arguments of `compute_network_inputs` for one feature matching."""

    network: OntologyNetwork
    clade_matrix: sparse.csr_matrix
    is_matched: np.ndarray

    @classmethod
    def from_model(cls, model: SourceModel, matching: FeatureMatching, device: torch.device) -> Classifier:
        """Build the classifier of `model` on `device`, for tables with the features of `matching`."""
        network = OntologyNetwork(model.ontology, model.sources, model.network).to(device)
        return cls(network, model.encoder.build_clade_matrix(matching)[:, model.input_columns], matching.matched)

    @torch.no_grad()
    def predict_probabilities(self, values: sparse.csr_matrix) -> np.ndarray:
        """Predict uncalibrated source probabilities.

        Parameters
        ----------
        values : csr_matrix of shape (n_samples, n_features)
            Counts or relative abundances.

        Returns
        -------
        ndarray of shape (n_samples, n_sources)
        """
        probabilities = []
        for batch in split_range(values.shape[0], _BATCH_SIZE):
            inputs = compute_network_inputs(values[batch], self.is_matched, self.clade_matrix).toarray()
            probabilities.append(self.network(to_tensor(inputs, self.network.path_matrix.device)).exp().cpu().numpy())
        return np.vstack(probabilities)
