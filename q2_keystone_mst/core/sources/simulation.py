"""Small simulated source-tracking studies, for examples and tests."""

import numpy as np
import pandas as pd

from ..stats.randomness import create_rng
from .reference.loading import load_reference

BIOMES = ("root:Environment:Soil", "root:Environment:Water", "root:Host:Gut", "root:Host:Mouth", "root:Host:Skin")
REFERENCE_BIOMES = {
    "stool": "root:Host-associated:Human:Digestive system:Large intestine:Fecal",
    "mouth": "root:Host-associated:Human:Digestive system:Oral",
    "soil": "root:Environmental:Terrestrial:Soil",
    "sea": "root:Environmental:Aquatic:Marine:Water column",
}


def simulate_study(
    biomes: tuple[str, ...] = BIOMES,
    replicate_count: int = 10,
    sink_count: int = 6,
    feature_count: int = 150,
    depth: int = 5000,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series, pd.DataFrame]:
    """Simulate sources with log-normal abundances, and sinks that are mixtures of them.

    Parameters
    ----------
    biomes : tuple of str
        The sources' paths.
    replicate_count, sink_count, feature_count, depth, seed : int
        Samples of each source, sinks, features, reads in each sample, and the random seed.

    Returns
    -------
    counts : DataFrame of shape (n_samples, feature_count)
        The sources, and then the sinks.
    metadata : DataFrame of shape (n_samples, 2)
        The columns `biome` and `role`.
    taxonomy : Series of shape (feature_count,)
    truth : DataFrame of shape (sink_count, n_biomes)
    """
    rng = create_rng(seed, "study")
    shape = (len(biomes), feature_count)
    medians = rng.lognormal(0, 1.5, shape) * (rng.random(shape) < 0.3)

    def draw_composition(median: np.ndarray) -> np.ndarray:
        abundances = median * rng.lognormal(0, 0.4, feature_count)
        return abundances / abundances.sum()

    truth = rng.dirichlet(np.full(len(biomes), 0.6), sink_count)
    compositions = [draw_composition(median) for median in medians.repeat(replicate_count, axis=0)]
    compositions += [proportions @ [draw_composition(median) for median in medians] for proportions in truth]
    labels = np.repeat(biomes, replicate_count).tolist()
    sample_ids = [f"source{i:03}" for i in range(len(labels))] + [f"sink{i:03}" for i in range(sink_count)]
    samples = pd.Index(sample_ids, name="sample-id")
    features = pd.Index([f"asv{i:04}" for i in range(feature_count)], name="Feature ID")
    lineages = [f"k__Bacteria; p__Phylum{i % 5}; f__Family{i % 20}; g__Genus{i % 80}" for i in range(feature_count)]
    metadata = {"biome": labels + [np.nan] * sink_count, "role": ["source"] * len(labels) + ["sink"] * sink_count}
    return (
        pd.DataFrame(rng.multinomial(depth, np.array(compositions)), samples, features),
        pd.DataFrame(metadata, samples),
        pd.Series(lineages, features, name="Taxon"),
        pd.DataFrame(truth, samples[len(labels) :], list(biomes)),
    )


def simulate_genera(replicate_count: int = 3, depth: int = 5000, seed: int = 0) -> pd.DataFrame:
    """Draw samples from the reference model's profiles of `REFERENCE_BIOMES`.

    Parameters
    ----------
    replicate_count, depth, seed : int
        Samples of each biome, reads in each sample, and the random seed.

    Returns
    -------
    DataFrame of shape (n_samples, n_lineages)
        Read counts, with sample IDs such as 'stool1'.
    """
    model = load_reference()
    taxa = model.encoder.taxa
    rng = create_rng(seed, "genera")
    counts = {}
    for name, path in REFERENCE_BIOMES.items():
        is_biome = model.profiles.source_indices == model.source_paths.index(path)
        profiles = model.profiles.relative_abundances[is_biome].toarray()
        for replicate in range(replicate_count):
            abundances = rng.dirichlet(np.ones(len(profiles))) @ profiles * rng.lognormal(0, 0.5, len(taxa))
            counts[f"{name}{replicate + 1}"] = rng.multinomial(depth, abundances / abundances.sum())
    lineages = [";".join(["Bacteria", *map(str.capitalize, taxa.get_lineage(node))]) for node in range(len(taxa))]
    table = pd.DataFrame.from_dict(counts, orient="index", columns=lineages)
    return table.loc[:, table.any()]


def simulate_contaminated_run(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate 16 samples with 1 to 60% reagent contaminants, and 3 negative controls.

    Returns
    -------
    counts : DataFrame of shape (19, 80)
        Feature IDs start with "native" or "reagent".
    metadata : DataFrame of shape (19, 3)
        The columns `kind` ("Sample" or "Blank"), `concentration` and `well`.
    """
    rng = create_rng(seed, "contaminated run")
    levels = np.r_[rng.permutation(np.geomspace(0.01, 0.6, 16)), np.ones(3)]
    parts = []
    for weights, feature_count, noise in ((1 - levels, 60, 1), (levels, 20, 0.3)):
        abundances = rng.lognormal(0, 1.2, feature_count) * rng.lognormal(0, noise, (len(levels), feature_count))
        parts.append(weights[:, None] * abundances / abundances.sum(axis=1, keepdims=True))
    is_control = levels == 1
    samples = pd.Index([f"sample{i:02}" for i in range(16)] + [f"blank{i}" for i in range(3)], name="sample-id")
    features = [f"native{i:02}" for i in range(60)] + [f"reagent{i:02}" for i in range(20)]
    counts = pd.DataFrame(rng.multinomial(np.where(is_control, 2000, 10_000), np.hstack(parts)), samples, features)
    metadata = {
        "kind": np.where(is_control, "Blank", "Sample").astype(object),
        "concentration": (0.1 / levels * rng.lognormal(0, 0.3, len(levels))).round(2),
        "well": [f"{'ABCD'[i % 4]}{i // 4 + 1}" for i in range(len(levels))],
    }
    return counts, pd.DataFrame(metadata, samples)
