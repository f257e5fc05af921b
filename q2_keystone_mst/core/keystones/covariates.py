"""Metadata columns that an analysis adjusts for, and their design matrix."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from ..data.tables import get_sample_labels
from ..errors import InputError, check_ids_present, format_count, format_ids

MAX_TERM_COUNT = 200


def get_covariate_columns(metadata: pd.DataFrame | None, names: Sequence[str] | None) -> pd.DataFrame:
    """Return the columns `names` of `metadata` in sorted order, or an empty frame if there are no names."""
    if not names:
        return pd.DataFrame()
    if metadata is None:
        raise InputError(f"Covariates {format_ids(names)} are columns of the metadata. Give `metadata` too.")
    if missing := [name for name in names if name not in metadata]:
        raise InputError(f"The metadata lacks the covariates {format_ids(missing)}. It has {format_ids(metadata, 30)}.")
    return metadata[sorted(set(names))]


def select_sample_covariates(
    metadata: pd.DataFrame | None, names: Sequence[str] | None, samples: pd.Index
) -> pd.DataFrame:
    """Select covariates for some samples, each of which must have a value in every column.

    Parameters
    ----------
    metadata : DataFrame or None
        Indexed by sample ID.
    names : sequence of str, or None
    samples : Index of shape (n_samples,)

    Returns
    -------
    DataFrame of shape (n_samples, n_covariates)
    """
    columns = get_covariate_columns(metadata, names)
    for _, column in columns.items():
        check_ids_present(samples, column.index, "sample", "the metadata")
        get_sample_labels(samples, column)
    return columns.reindex(samples)


def check_estimable(covariates: pd.DataFrame) -> None:
    """Raise `InputError` if `covariates` (n_samples, n_covariates) has a constant column or too many terms."""
    if constant := [name for name, column in covariates.items() if column.nunique() < 2]:
        raise InputError(f"Covariates {format_ids(constant)} are the same in every sample. Omit them.")
    if not is_estimable(covariates):
        levels = (f"{name}: {column.nunique():,}" for name, column in select_categorical(covariates).items())
        raise InputError(
            f"The covariates have too many terms for {format_count(covariates, 'sample')} "
            f"(levels: {format_ids(levels)}). The maximum is one term for every two samples, and {MAX_TERM_COUNT} in "
            "total. Merge levels or omit covariates. Give subjects as `groups`."
        )


def is_estimable(covariates: pd.DataFrame) -> bool:
    """Return whether `covariates` (n_samples, n_covariates) has few enough terms for its number of samples."""
    level_counts = select_categorical(covariates).nunique()
    term_count = level_counts.sum() + 2 * (covariates.shape[1] - len(level_counts))
    return bool(term_count <= min(len(covariates) / 2, MAX_TERM_COUNT))


def select_categorical(covariates: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `covariates` that are not numeric."""
    return covariates.select_dtypes(exclude="number")


def encode_strata(covariates: pd.DataFrame) -> np.ndarray:
    """Return an index (n_samples,) of each row's combination of values in `covariates` (n_samples, n_covariates)."""
    if not covariates.shape[1]:
        return np.zeros(len(covariates), int)
    return covariates.groupby(list(covariates)).ngroup().to_numpy()


def build_design_matrix(covariates: pd.DataFrame, reference: pd.DataFrame | None = None) -> np.ndarray:
    """Encode each categorical level as an indicator, and each numeric covariate as its z-score and half its square.

    Parameters
    ----------
    covariates : DataFrame of shape (n_samples, n_covariates)
        A missing value is encoded as the mean of `reference`.
    reference : DataFrame of shape (n_training_samples, n_covariates), optional
        The training covariates, which define the levels and on which terms are centered. By default, `covariates`.

    Returns
    -------
    ndarray of shape (n_samples, n_terms)
    """
    reference = covariates if reference is None else reference
    terms = [np.empty((len(covariates), 0))]
    for name, training_values in reference.items():
        values = covariates[name]
        training_means = _expand_terms(training_values.dropna(), training_values).mean(axis=0)
        centered = _expand_terms(values, training_values) - training_means
        terms.append(np.where(values.notna().to_numpy()[:, None], centered, 0))
    return np.hstack(terms).astype(np.float32)


def _expand_terms(values: pd.Series, training_values: pd.Series) -> np.ndarray:
    if is_numeric_dtype(training_values) and (is_numeric_dtype(values) or values.isna().all()):
        _check_range(values.astype(float), training_values)
        z_scores = (values.astype(float) - training_values.mean()) / (training_values.std(ddof=0) or 1)
        return np.c_[z_scores, z_scores**2 / 2]
    levels = np.sort(training_values.dropna().unique())
    if len(unknown := values[values.notna() & ~values.isin(levels)]):
        raise InputError(
            f"Covariate {training_values.name!r} has the unknown levels {format_ids(unknown.unique())} in samples "
            f"{format_ids(unknown.index)}. The model was fitted to {format_ids(levels)}. Use those, or refit the model."
        )
    return (values.to_numpy()[:, None] == levels).astype(float)


def _check_range(values: pd.Series, training_values: pd.Series) -> None:
    """Raise if a value is over a standard deviation outside the training range, where the quadratic term dominates."""
    low, high = training_values.agg(["min", "max"])
    margin = training_values.std(ddof=0)
    if len(outside := values[(values < low - margin) | (values > high + margin)]):
        raise InputError(
            f"The model was fitted to values of covariate {training_values.name!r} from {low:g} to {high:g}, and "
            f"can't be extrapolated to {format_ids(f'{value:g}' for value in outside.unique())}, in samples "
            f"{format_ids(outside.index)}. Check the units, filter those samples out, or fit it to samples like them."
        )


def find_extrapolated(covariates: pd.DataFrame, training_covariates: pd.DataFrame) -> np.ndarray:
    """Return a mask (n_samples,) of the samples that have a numeric covariate outside its training range."""
    training = training_covariates.select_dtypes("number")
    values = covariates.reindex(columns=training.columns)
    return (values.lt(training.min()) | values.gt(training.max())).any(axis=1).to_numpy()


def compute_residuals(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Compute least-squares residuals.

    Parameters
    ----------
    values : ndarray of shape (n_samples,) or (n_samples, n_columns)
    design : ndarray of shape (n_samples, n_terms)
        An intercept is added. Terms may be linearly dependent.

    Returns
    -------
    ndarray of the shape and dtype of `values`
    """
    terms = np.c_[np.ones(len(design)), design]
    return values - (terms @ (np.linalg.pinv(terms, 1e-6) @ values)).astype(values.dtype)
