"""Variance inflation from declared groups of samples, such as repeated samples of one subject."""

import numpy as np
import torch
from torch import Tensor

from ....compute import CPU
from ....data.tables import build_indicator_matrix
from .sparse_pattern import SparsePattern


class ClusterDesign:
    """Assignment of samples to independent groups.

    Parameters
    ----------
    groups : ndarray of shape (n_samples,)
        Group indices, from 0.
    device : torch.device
        Device of the tensors that the methods take and return.

    Attributes
    ----------
    membership : sparse matrix of shape (n_groups, n_samples)
    has_repeats : bool
        Whether any group has several samples.
    """

    def __init__(self, groups: np.ndarray, device: torch.device = CPU) -> None:
        self.membership = build_indicator_matrix(groups, groups.max() + 1).T.tocsr()
        self.has_repeats = self.membership.shape[0] < len(groups)
        self.groups = torch.tensor(groups, device=device)
        self._pattern = SparsePattern(*self.groups.sort(stable=True), self.membership.shape)

    def compute_variance_inflation(self, values: Tensor) -> Tensor:
        """Compute the variance of each column's sum, relative to that for independent samples.

        Parameters
        ----------
        values : Tensor of shape (n_samples, n_columns)
            With centered columns.

        Returns
        -------
        Tensor of shape (n_columns,)
            At least 1.
        """
        if not self.has_repeats:
            return values.new_ones(values.shape[1])
        return 1 + (self.sum_pair_products(values) / values.square().sum(dim=0).clamp(min=1e-6)).clamp(min=0)

    def compute_design_effects(self, presence: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Compute Moulton's factor for each effect, with each target's own intraclass correlation.

        Parameters
        ----------
        presence : ndarray of shape (n_samples, n_sources)
            Residualized presence.
        residuals : ndarray of shape (n_samples, n_targets)
            0 where the target is absent.

        Returns
        -------
        ndarray of shape (n_sources, n_targets)
        """
        values = torch.as_tensor(residuals, device=self.groups.device)
        is_present = (values != 0).float()
        variances = values.square().sum(dim=0) / is_present.sum(dim=0).clamp(min=1)
        correlations = self.sum_pair_products(values) / (self.sum_pair_products(is_present) * variances).clamp(1e-12)
        inflation = self.compute_variance_inflation(torch.as_tensor(presence, device=values.device))
        return (1 + torch.outer(inflation - 1, correlations.clamp(0, 1))).cpu().numpy()

    def sum_pair_products(self, values: Tensor) -> Tensor:
        """Sum each column of `values` (n_samples, n_columns) over the products of ordered pairs within a group."""
        return self._pattern.multiply(values).square_().sum(dim=0) - values.square().sum(dim=0)
