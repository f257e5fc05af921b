"""Cohorts for negative and positive controls. No taxon affects another unless a keystone is planted."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from scipy.stats import norm

from . import datasets
from .cohorts import KEYSTONE, build_frame, draw_counts, simulate_lognormal

READ_COUNT = 10_000


def sample_reads(log_abundance: np.ndarray, present: np.ndarray | bool, rng: np.random.Generator) -> pd.DataFrame:
    """Draw multinomial counts of shape (n_samples, n_taxa)."""
    return build_frame(draw_counts(np.exp(log_abundance) * present, READ_COUNT, rng))


def simulate_treatments(rng: np.random.Generator, sample_count: int = 48) -> tuple[pd.DataFrame, pd.Series]:
    """Return counts of 150 taxa whose mean log abundances differ among four treatments, and the treatments."""
    treatment = np.arange(sample_count) % 4
    log_abundance = rng.normal(0, 2, 150) + rng.normal(0, 0.7, (4, 150))[treatment]
    counts = sample_reads(log_abundance + rng.normal(0, 0.5, log_abundance.shape), True, rng)
    return counts, pd.Series([f"treatment {index}" for index in treatment], counts.index, name="treatment")


def simulate_subjects(
    rng: np.random.Generator,
    subject_count: int = 30,
    repeat_count: int = 6,
    correlation: tuple[float, float] = (0.8, 0.8),
    taxon_count: int = 60,
    structural_zeros: bool = True,
) -> pd.DataFrame:
    """Return repeated samples whose log abundance and latent presence have these intraclass correlations."""
    subject_effects = np.repeat(rng.normal(size=(2, subject_count, taxon_count)), repeat_count, axis=1)
    fraction = np.reshape(correlation, (2, 1, 1))
    latent = np.sqrt(fraction) * subject_effects + np.sqrt(1 - fraction) * rng.normal(size=subject_effects.shape)
    return _sample_from_latent(latent, structural_zeros, rng)


def simulate_time_series(
    rng: np.random.Generator,
    day_count: int = 150,
    autocorrelation: float = 0.93,
    taxon_count: int = 80,
    structural_zeros: bool = False,
) -> pd.DataFrame:
    """Return daily samples of independent, stationary AR(1) series."""
    innovations = rng.normal(size=(2, day_count, taxon_count))
    innovations[:, 1:] *= np.sqrt(1 - autocorrelation**2)
    return _sample_from_latent(lfilter([1], [1, -autocorrelation], innovations, axis=1), structural_zeros, rng)


def _sample_from_latent(latent: np.ndarray, structural_zeros: bool, rng: np.random.Generator) -> pd.DataFrame:
    """Draw counts from standard normal `latent` (2, n_samples, n_taxa): log abundance, then a probit of presence."""
    taxon_count = latent.shape[-1]
    if not structural_zeros:
        return sample_reads(rng.normal(0, 2, taxon_count) + 1.5 * latent[0], True, rng)
    present = norm.cdf(latent[1]) < rng.uniform(0.3, 0.95, taxon_count)
    return sample_reads(rng.normal(0, 1.5, taxon_count) + latent[0], present, rng)


def shift_mouse_series(rng: np.random.Generator) -> pd.DataFrame:
    """Return one mouse of mdsine2-healthy, with each taxon's series shifted circularly by its own offset."""
    metadata = datasets.load_metadata("mdsine2-healthy")
    samples = metadata[metadata["subject"] == rng.choice(metadata["subject"].unique())].sort_values("time").index
    series = datasets.load_table("mdsine2-healthy").to_frame().loc[samples]
    series = series.loc[:, series.any()].div(series.sum(axis=1), axis=0)
    return build_frame(np.column_stack([np.roll(column, rng.integers(len(series))) for column in series.to_numpy().T]))


def simulate_runs(rng: np.random.Generator, marker_prevalence: float = 1.0) -> tuple[pd.DataFrame, pd.Series]:
    """Return 240 samples and their run, from 1 to 12. Four runs shift a third of the taxa, and carry taxon t000.

    It is in `marker_prevalence` of their samples, and in 1 - `marker_prevalence` of the others.
    """
    run = np.arange(240) % 12 + 1
    is_shifted = np.isin(run, rng.choice(np.arange(1, 13), 4, replace=False))
    log_abundance = rng.normal(0, 1.5, 60) + rng.normal(size=(240, 60))
    log_abundance[:, 1:21] += np.outer(is_shifted, rng.choice([-1.5, 1.5], 20))
    present = rng.random((240, 60)) < rng.uniform(0.3, 0.95, 60)
    present[:, 0] = rng.random(240) < np.where(is_shifted, marker_prevalence, 1 - marker_prevalence)
    log_abundance[:, 0] = 1
    counts = sample_reads(log_abundance, present, rng)
    return counts, pd.Series(run.astype(float), counts.index, name="run")


def simulate_misassigned_reads(rng: np.random.Generator) -> pd.DataFrame:
    """Return independent taxa, and a `variant` that has 2% of the most prevalent one's reads where that is abundant."""
    counts = build_frame(simulate_lognormal(rng, 300, 10))
    abundances = counts.div(counts.sum(axis=1), axis=0)
    parent = abundances[(counts > 0).sum().idxmax()]
    return abundances.assign(variant=0.02 * parent * (parent > parent.median()))


def simulate_marker(rng: np.random.Generator, confounder: np.ndarray, has_marker: np.ndarray) -> pd.DataFrame:
    """Return 30 taxa, ten of whose abundances depend on `confounder`. Taxon t000 is present where `has_marker` is."""
    shape = (len(confounder), 30)
    abundances = rng.lognormal(size=shape) * (rng.random(shape) < 0.7)
    abundances[:, 0] = 0.1 * has_marker
    abundances[:, 1:11] *= np.exp(np.outer(confounder, [1.5, -1.5] * 5))
    return build_frame(abundances)


def simulate_independent_taxa(
    rng: np.random.Generator, sample_count: int = 240, taxon_count: int = 14, noise: float = 0.1
) -> pd.DataFrame:
    """Return log-normal abundances, of which about 60% are present, without sequencing noise."""
    shape = (sample_count, taxon_count)
    return build_frame(rng.lognormal(0, noise, shape) * (rng.random(shape) < 0.6))


def simulate_keystone_cohorts(
    rng: np.random.Generator, multipliers: tuple[float, ...], sample_count: int = 120, group_shift: float = 0.0
) -> list[pd.DataFrame]:
    """Return a cohort of the same 60 taxa for each multiplier of one keystone's effects.

    The keystone is in 40% of samples, and changes the log abundance of a third of the others by 1.25 times the
    multiplier. Each taxon's mean log abundance and log odds of presence vary by `group_shift` (SD) among cohorts.
    """
    means = rng.normal(0, 1.5, 60)
    log_odds = rng.uniform(-0.8, 3, 60)
    effects = np.r_[0, rng.choice([-1.25, 1.25], 20), np.zeros(39)]
    cohorts = []
    for index, multiplier in enumerate(multipliers):
        shift = rng.normal(0, group_shift, 60)
        present = rng.random((sample_count, 60)) < expit(log_odds + shift)
        present[:, 0] = rng.random(sample_count) < 0.4
        log_abundance = means + shift + rng.normal(size=present.shape) + multiplier * np.outer(present[:, 0], effects)
        log_abundance[:, 0] = rng.normal(0.5, 0.5, sample_count)
        counts = sample_reads(log_abundance, present, rng).rename(columns={"t000": KEYSTONE})
        cohorts.append(counts.add_prefix(f"cohort{index}-", axis=0))
    return cohorts


def concatenate_cohorts(cohorts: list[pd.DataFrame]) -> tuple[pd.DataFrame, pd.Series]:
    """Return the counts of `simulate_keystone_cohorts` as one table, and each sample's cohort."""
    counts = pd.concat(cohorts)
    return counts, pd.Series(counts.index.str.split("-").str[0], counts.index, name="group")


def shuffle_taxa(counts: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Permute each taxon's counts across samples, independently."""
    return pd.DataFrame(rng.permuted(counts.to_numpy(), axis=0), counts.index, counts.columns)
