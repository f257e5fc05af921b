"""Least-squares building blocks on tensors."""

import torch
from torch import Tensor


def add_intercept(design: Tensor) -> Tensor:
    """Prepend a column of ones to `design` (n_rows, n_terms)."""
    return torch.nn.functional.pad(design, (1, 0), value=1)


def standardize_columns(values: Tensor) -> Tensor:
    """Give each column of `values` (n_rows, n_columns) mean 0 and variance 1. A constant column becomes zeros."""
    centered = values.double() - values.double().mean(dim=0)
    deviations = centered.square().mean(dim=0).sqrt()
    return torch.where(deviations > 1e-5, centered / deviations, 0).float()


def orthonormalize(terms: Tensor) -> tuple[Tensor, Tensor]:
    """Find an orthonormal basis for columns that may be linearly dependent.

    Parameters
    ----------
    terms : Tensor of shape (n_rows, n_terms)

    Returns
    -------
    basis : Tensor of shape (n_rows, n_terms)
        Has a column of zeros for each redundant term.
    transform : Tensor of shape (n_terms, n_terms)
        Such that `basis` is `terms @ transform`.
    """
    terms = terms.double()
    eigenvalues, eigenvectors = torch.linalg.eigh(terms.T @ terms)
    transform = eigenvectors * torch.where(eigenvalues > 1e-12 * eigenvalues[-1], eigenvalues.rsqrt(), 0)
    return (terms @ transform).float(), transform.float()


def residualize_in_place(values: Tensor, design: Tensor) -> Tensor:
    """Overwrite `values` (n_rows, n_columns) with its residuals on an intercept and `design` (n_rows, n_terms)."""
    basis, _ = orthonormalize(add_intercept(design))
    return values.addmm_(basis, basis.T @ values, alpha=-1)
