"""Simulated data with and without a signal, for the source-tracking controls in the tests and the benchmarks."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.simulation import simulate_genera

# In the spellings of SILVA, PR2, UNITE and NCBI. The lists are model-labelled, and are of taxa whose names 16S
# databases also use: for plastids, for mitochondria, or for a genus of bacteria.
EUKARYOTE_LINEAGES = {
    "marine 18S": [
        "D_0__Eukaryota;D_1__SAR;D_2__Stramenopiles;D_3__Ochrophyta;D_4__Diatomea;D_5__Thalassiosira",
        "D_0__Eukaryota;D_1__SAR;D_2__Stramenopiles;D_3__MAST-1",
        "Eukaryota;Archaeplastida;Chlorophyta;Mamiellophyceae;Mamiellales;Mamiellaceae;Micromonas",
        "Eukaryota;Hacrobia;Cryptophyta;Cryptophyceae;Cryptomonadales;Cryptomonadales_X;Teleaulax",
        "Eukaryota;Rhizaria;Cercozoa;Filosa-Thecofilosea;Cryomonadida",
        "Eukaryota;Alveolata;Dinoflagellata;Dinophyceae;Gymnodiniales;Gymnodiniaceae;Gyrodinium",
    ],
    "plant ITS": [
        "k__Viridiplantae;p__Streptophyta;c__Liliopsida;o__Poales;f__Poaceae;g__Zea;s__Zea_mays",
        "k__Viridiplantae;p__Streptophyta;c__Magnoliopsida;o__Fagales;f__Fagaceae;g__Quercus",
        "k__Viridiplantae;p__Anthophyta;c__Eudicotyledonae;o__Fabales;f__Fabaceae;g__Lupinus",
        "Streptophyta;Magnoliopsida;Ericales;Theaceae;Gordonia",
    ],
    "insect COI": [
        "Eukaryota;Arthropoda;Insecta;Hemiptera;Pseudococcidae;Planococcus",
        "Eukaryota;Arthropoda;Insecta;Hemiptera;Pseudococcidae;Paracoccus",
        "Eukaryota;Arthropoda;Insecta;Phasmatodea;Bacillidae;Bacillus",
    ],
}
BLANK_FEATURES = pd.Index([f"asv{index:03}" for index in range(160)])
_SAMPLE_COLUMNS = slice(0, 100)
_KIT_COLUMNS = slice(95, 130)


class PairedCohort(NamedTuple):
    """Mothers and a ward as sources, and infants as sinks."""

    sources: Table
    sinks: Table
    biomes: pd.Series
    pairs: pd.Series
    truth: np.ndarray  # (n_sinks, 3): the proportions of the mother, the ward and an unrelated adult


def simulate_labelled_samples(
    effects: dict[str, float], sample_count: int, seed: int, feature_count: int = 120
) -> tuple[Table, pd.Series]:
    """Draw samples of one habitat, which vary along three latent factors, and label them as several sources.

    Parameters
    ----------
    effects : dict
        For each source, the standard deviation of its shift in log abundance. Sources with 0 are identical.
    sample_count : int
        Number of samples of each source.
    seed : int
        Seed of the random generator.
    feature_count : int
        Number of features.

    Returns
    -------
    table : Table of shape (n_sources * sample_count, feature_count)
        Counts, in which consecutive samples cycle through the sources.
    biomes : Series of shape (n_sources * sample_count,)
        Each sample's source.
    """
    rng = np.random.default_rng(seed)
    row_count = sample_count * len(effects)
    shifts = rng.normal(size=(len(effects), feature_count)) * np.array(list(effects.values()))[:, None]
    means = rng.normal(0, 1.5, feature_count) + np.tile(shifts, (sample_count, 1))
    factor_effects = rng.normal(0, 0.3, (row_count, 3)) @ rng.normal(size=(3, feature_count))
    abundances = np.exp(means + (factor_effects + rng.normal(0, 0.5, means.shape)))
    counts = rng.multinomial(5000, abundances / abundances.sum(axis=1, keepdims=True))
    table = Table.build(counts, [f"sample{index:03}" for index in range(row_count)], range(feature_count))
    return table, pd.Series(list(effects) * sample_count, table.samples)


def simulate_eukaryotes(marker: str, sample_count: int, seed: int) -> pd.DataFrame:
    """Draw counts (samples by lineages) of the taxa that `EUKARYOTE_LINEAGES` lists for `marker`."""
    rng = np.random.default_rng(seed)
    lineages = EUKARYOTE_LINEAGES[marker]
    counts = rng.multinomial(5000, rng.dirichlet(np.ones(len(lineages)), sample_count))
    return pd.DataFrame(counts, [f"{marker} {index}" for index in range(sample_count)], lineages)


def shuffle_features(counts: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Permute each sample's counts among the features, independently of the other samples."""
    return pd.DataFrame(np.random.default_rng(seed).permuted(counts, axis=1), counts.index, counts.columns)


def simulate_missing_source(seed: int) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """Draw stool and sea sources, and sinks of 60% stool and 40% of sea, soil or mouth.

    Returns
    -------
    sources : DataFrame of shape (14, n_lineages)
        Counts.
    biomes : Series of shape (14,)
        Each source sample's habitat.
    sinks : DataFrame of shape (3, n_lineages)
        Counts, indexed by the habitat of the 40%.
    """
    counts = simulate_genera(8, seed=seed)
    biomes = counts.index.to_series().str.rstrip("12345678")
    sources = counts[biomes.isin(["stool", "sea"]) & ~counts.index.str.endswith("8")]
    sinks = {name: 0.6 * counts.loc["stool8"] + 0.4 * counts.loc[f"{name}8"] for name in ("sea", "soil", "mouth")}
    return sources, biomes[sources.index], pd.DataFrame(sinks).T.round()


def simulate_paired_cohort(family_count: int, has_transfer: bool, seed: int) -> PairedCohort:
    """Draw infants that are mixtures of a mother, the ward, and an unrelated adult of the same biome as the mothers.

    Without `has_transfer`, each infant is paired with another infant's mother.
    """
    rng = np.random.default_rng(seed)
    shape = (2 * family_count, 400)
    adults = rng.lognormal(0, 1, shape) * (rng.random(shape) < 0.2) * (np.arange(400) < 360)
    mothers, unrelated_adults = np.split(adults / adults.sum(axis=1, keepdims=True), 2)
    ward = rng.lognormal(0, 1, 400) * (np.arange(400) >= 350)
    ward /= ward.sum()
    truth = rng.dirichlet([3, 2, 2], family_count)
    true_mothers = mothers if has_transfer else np.roll(mothers, 1, axis=0)
    infants = truth[:, [0]] * true_mothers + truth[:, [1]] * ward + truth[:, [2]] * unrelated_adults
    family_ids = [f"{role}{index:02}" for role in ("mother", "baby") for index in range(family_count)]
    counts = pd.DataFrame(rng.multinomial(20_000, np.vstack([mothers, infants, ward])), [*family_ids, "ward"])
    is_infant = counts.index.str.startswith("baby")
    sample_ids = counts.index.to_series()
    return PairedCohort(
        sources=Table.from_frame(counts[~is_infant]),
        sinks=Table.from_frame(counts[is_infant]),
        biomes=sample_ids.str.rstrip("0123456789"),
        pairs=sample_ids.str.extract(r"(\d+)")[0],
        truth=truth,
    )


def simulate_counts(
    prefix: str, columns: slice, reads: int | np.ndarray, sample_count: int, noise: float = 0.3, seed: int = 0
) -> pd.DataFrame:
    """Draw counts over `BLANK_FEATURES` from the community of these `columns`, with log-normal `noise`."""
    rng = np.random.default_rng([seed, *prefix.encode()])
    means = np.zeros(len(BLANK_FEATURES))
    means[columns] = np.random.default_rng(columns.start).lognormal(0, 1, columns.stop - columns.start)
    abundances = means * rng.lognormal(0, noise, (sample_count, len(means)))
    counts = rng.multinomial(reads, abundances / abundances.sum(axis=1, keepdims=True))
    return pd.DataFrame(counts, [f"{prefix}{index:02}" for index in range(sample_count)], BLANK_FEATURES)


def simulate_sequencing_run(
    has_cross_contamination: bool, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Draw 12 samples' real reads, a kit's contaminant reads to add to them, and 3 negative controls of that kit.

    Five of the kit's features are also in the samples' community. With `has_cross_contamination`, 80% of each control
    is from the sample with the same number.
    """
    real = simulate_counts("sample", _SAMPLE_COLUMNS, 10_000, 12, noise=1, seed=seed)
    contaminants = simulate_counts("sample", _KIT_COLUMNS, np.arange(1, 13) * 200, 12, seed=seed)
    controls = simulate_counts("blank", _KIT_COLUMNS, 5000, 3, seed=seed)
    if has_cross_contamination:
        controls += np.random.default_rng(seed).multinomial(20_000, real[:3] / 10_000)
    return real, contaminants, controls
