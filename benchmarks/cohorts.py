"""Cohorts with a known truth: simulated ones without interactions, and any cohort with a planted keystone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.compositions import compute_bray_curtis
from q2_keystone_mst.core.stats.randomness import create_rng

from . import datasets

SAMPLE_COUNT = 200
TAXON_COUNT = 60
KEYSTONE = "planted"
PAIR = ["planted 1", "planted 2"]


@dataclass(frozen=True)
class PlantedCohort:
    """A table with planted effects, and their true size."""

    frame: pd.DataFrame
    score: float  # the median Bray-Curtis dissimilarity that the effects cause
    effects: pd.Series  # on the log abundance of each other taxon


def build_frame(values: np.ndarray) -> pd.DataFrame:
    """Give `values` (n_samples, n_taxa) the IDs s0000, s0001, ... and t000, t001, ..."""
    return pd.DataFrame(values).rename(index="s{:04}".format, columns="t{:03}".format)


def draw_counts(abundance: np.ndarray, depths: np.ndarray | int, rng: np.random.Generator) -> np.ndarray:
    """Draw multinomial counts in proportion to each row of `abundance`."""
    return rng.multinomial(depths, abundance / abundance.sum(axis=1, keepdims=True))


def _draw_independent_taxa(rng: np.random.Generator, sample_count: int, structural_zeros: bool = True) -> np.ndarray:
    shape = (sample_count, TAXON_COUNT)
    abundance = rng.lognormal(rng.normal(0, 2, TAXON_COUNT), rng.uniform(0.5, 1.5, TAXON_COUNT), shape)
    return abundance * (rng.random(shape) < rng.uniform(0.3, 0.95, TAXON_COUNT)) if structural_zeros else abundance


def simulate_lognormal(
    rng: np.random.Generator, sample_count: int, depth_ratio: float = 1, structural_zeros: bool = True
) -> np.ndarray:
    """Return counts of independent taxa, at depths from 1,000 to `depth_ratio` times that."""
    abundance = _draw_independent_taxa(rng, sample_count, structural_zeros)
    return draw_counts(abundance, (1000 * depth_ratio ** rng.random(sample_count)).astype(int), rng)


def simulate_dominant_taxon(rng: np.random.Generator, prevalence: float = 1) -> np.ndarray:
    """Return counts of independent taxa, one of which has about 90% of the reads where it is present."""
    abundance = _draw_independent_taxa(rng, SAMPLE_COUNT)
    present = rng.random(SAMPLE_COUNT) < prevalence
    abundance[:, 0] = 9 * np.median(abundance[:, 1:].sum(axis=1)) * rng.lognormal(0, 1, SAMPLE_COUNT) * present
    return draw_counts(abundance, 5000, rng)


def simulate_latent_factors(rng: np.random.Generator, factor_scores: np.ndarray) -> np.ndarray:
    """Return counts of taxa whose presence and abundance both depend on `factor_scores` (n_samples, n_factors)."""
    shifts = factor_scores @ rng.normal(0, 0.7, (factor_scores.shape[1], TAXON_COUNT))
    abundance = rng.lognormal(rng.normal(0, 2, TAXON_COUNT) + shifts)
    return draw_counts(abundance * (rng.random(shifts.shape) < 1 / (1 + np.exp(-0.7 - shifts))), 5000, rng)


def simulate_gradient(rng: np.random.Generator, factor_count: int = 1) -> np.ndarray:
    """Return counts of taxa that depend on normally distributed latent factors."""
    return simulate_latent_factors(rng, rng.normal(size=(SAMPLE_COUNT, factor_count)))


def simulate_batches(rng: np.random.Generator, batch_count: int = 4) -> tuple[np.ndarray, np.ndarray]:
    """Return counts with batch effects, and each sample's batch."""
    batches = rng.integers(batch_count, size=SAMPLE_COUNT)
    return simulate_latent_factors(rng, 1.5 * np.eye(batch_count)[batches]), batches


def simulate_two_habitats(rng: np.random.Generator) -> np.ndarray:
    """Return counts of two unrelated halves, each of independent taxa."""
    return np.vstack([simulate_lognormal(rng, SAMPLE_COUNT // 2) for _ in range(2)])


def simulate_gut_cohort(rng: np.random.Generator, sample_count: int = 2815, taxon_count: int = 1103) -> pd.DataFrame:
    """Return a table with five latent factors and about 100 taxa a sample, of the size of the DKI paper's gut table."""
    shifts = rng.normal(size=(sample_count, 5)) @ rng.normal(0, 0.4, (5, taxon_count))
    present = rng.random(shifts.shape) < 1 / (1 + np.exp(rng.normal(2.8, 0.7, taxon_count) - shifts))
    return build_frame(rng.lognormal(rng.normal(0, 1.5, taxon_count) + shifts) * present)


def plant_keystone(frame: pd.DataFrame, rng: np.random.Generator, effects: str = "equal") -> PlantedCohort:
    """Add a taxon at about 0.2% to 40% of the samples, where it multiplies 30% of the others by e^s or e^-s.

    s is from 1 to 1.5. `effects` may also be "varied", which is normal with that standard deviation, or "proportional"
    to the keystone's abundance. Abundances that fall under a sample's detection limit become 0.
    """
    sample_count, taxon_count = frame.shape
    present = rng.random(sample_count) < 0.4
    abundance = 0.002 * rng.lognormal(0, 0.5, sample_count) * present
    multipliers = rng.normal(size=taxon_count) if effects == "varied" else rng.choice([-1, 1], taxon_count)
    doses = abundance / abundance[present].mean() if effects == "proportional" else present
    log_effects = rng.uniform(1, 1.5) * multipliers * (rng.random(taxon_count) < 0.3)
    return _apply_effects(frame, pd.DataFrame({KEYSTONE: abundance}, frame.index), doses, log_effects)


def plant_redundant_pair(frame: pd.DataFrame, rng: np.random.Generator) -> PlantedCohort:
    """Plant two keystones, each in 60% of the samples, either of which has the whole effect."""
    sample_count, taxon_count = frame.shape
    abundance = 0.002 * rng.lognormal(0, 0.5, (sample_count, 2)) * (rng.random((sample_count, 2)) < 0.6)
    log_effects = rng.uniform(1, 1.5) * rng.choice([-1, 1], taxon_count) * (rng.random(taxon_count) < 0.3)
    return _apply_effects(frame, pd.DataFrame(abundance, frame.index, PAIR), abundance.any(axis=1), log_effects)


def _apply_effects(frame: pd.DataFrame, added: pd.DataFrame, doses: np.ndarray, effects: np.ndarray) -> PlantedCohort:
    before = frame.div(frame.sum(axis=1), axis=0).to_numpy()
    after = before * np.exp(np.outer(doses, effects))
    after /= after.sum(axis=1, keepdims=True)
    score = float(np.median(compute_bray_curtis(after, before)[added.all(axis=1)]))
    after *= after >= np.where(before > 0, before, 1).min(axis=1, keepdims=True) * (1 - 1e-9)
    others = pd.DataFrame(after, frame.index, frame.columns).mul(1 - added.sum(axis=1), axis=0)
    return PlantedCohort(others.join(added), score, pd.Series(effects, frame.columns))


def load_real_cohorts() -> dict[str, pd.DataFrame]:
    """Load six test cohorts of 150 to 800 samples. Only part of the pooled one was used to choose settings."""
    stool = datasets.load_table("metaml-stool").to_frame()
    studies = datasets.load_metadata("metaml-stool")["study"][stool.index]
    twins = datasets.load_metadata("human-sites").query("study == 'TwinsUK'").index
    twins = pd.Index(create_rng(0).permutation(twins)[:500])
    cohorts = {
        "metaml-stool, Nielsen": stool[studies == "Neilsen_genome_assembly"],
        "metaml-stool, cirrhosis": stool[studies == "Quin_gut_liver_cirrhosis"],
        "metaml-stool, pooled": stool.sample(800, random_state=0),
        "parkinsons-asv": datasets.load_table("parkinsons-asv").to_frame(),
        "human-sites, TwinsUK": datasets.load_table("human-sites").select_samples(twins).to_frame(),
        "cnode-human-oral": datasets.load_table("cnode-human-oral").to_frame(),
    }
    return {name: frame.loc[:, frame.any()] for name, frame in cohorts.items()}
