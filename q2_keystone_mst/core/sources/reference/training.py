"""Training of a reference model on a corpus of studies. It stores no single sample's or study's abundances."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning

from ...compute import CPU
from ...data.tables import Table, build_indicator_matrix, normalize_rows, sum_columns, to_string_index
from ...stats.randomness import create_rng
from ..classifier.feature_selection import select_abundant_columns
from ..classifier.network import compute_network_inputs
from ..classifier.training import TrainingSet, compute_sample_weights, train_network
from ..config import REFERENCE_CONFIG, SourceConfig
from ..features.encoder import FeatureEncoder
from ..features.taxon_tree import TaxonTree
from ..model import Profiles, SourceModel
from ..ontology.tree import Ontology, get_parent_path
from ..records import TrainingSummary

NEGATIVE_CONTROL_PATH = "root:Engineered:Laboratory:Blank"
_MIN_STUDIES_PER_BIOME = 2  # a single study confounds biome with protocol, and its profile would disclose its values
_MAX_SAMPLES_PER_STUDY = 15  # in the factorisation of a biome
_MOCK_COUNT = 6000
_MOCK_RICHNESS_RANGE = (4, 40)
_MIN_SOURCES_PER_POOL = 8  # below a node whose samples form a taxon pool for mock communities
_MIN_ABUNDANCE = 1e-6  # of a taxon in a profile


@dataclass(frozen=True)
class Corpus:
    """Labelled samples of many studies.

    Attributes
    ----------
    table : Table
        Its feature IDs are lineages.
    samples : DataFrame of shape (n_samples, n_columns)
        In the table's order, with the columns `biome`, `study`, and `pipeline`, which assigned the taxonomy.
    """

    table: Table
    samples: pd.DataFrame

    def take(self, mask: np.ndarray) -> Corpus:
        """Select samples.

        Parameters
        ----------
        mask : ndarray of bool, of shape (n_samples,)

        Returns
        -------
        Corpus
        """
        return Corpus(self.table.take(mask), self.samples[mask])


def merge_rare_biomes(samples: pd.DataFrame) -> pd.Series:
    """Replace each biome that has too few studies with its nearest ancestor that has enough.

    Parameters
    ----------
    samples : DataFrame of shape (n_samples, n_columns)
        With the columns `biome` and `study`.

    Returns
    -------
    Series of shape (n_samples,)
    """
    biomes = samples["biome"]
    while True:
        counts = {path: samples["study"][(biomes + ":").str.startswith(path + ":")].nunique() for path in set(biomes)}
        is_rare = biomes.map(counts) < _MIN_STUDIES_PER_BIOME
        if not is_rare.any():
            return biomes
        biomes = biomes.mask(is_rare, biomes.map(get_parent_path))


def train_reference(corpus: Corpus, config: SourceConfig = REFERENCE_CONFIG, seed: int = 0) -> SourceModel:
    """Train a reference model on a corpus and on simulated mock communities.

    Parameters
    ----------
    corpus : Corpus
    config : SourceConfig
    seed : int

    Returns
    -------
    SourceModel
        Its columns are all taxa. The root is source 0, and denotes a community from no biome.
    """
    table = corpus.table
    rng = create_rng(seed, "reference")
    biomes = merge_rare_biomes(corpus.samples)
    ontology = Ontology(biomes)
    nodes = ontology.paths.get_indexer(biomes)
    sources = np.union1d(nodes, 0)
    labels = np.searchsorted(sources, nodes)
    studies = pd.factorize(corpus.samples["study"], sort=True)[0]
    weights = compute_sample_weights(labels, studies, config)
    encoder = _fit_encoder(table, studies, config)
    column_matrix = encoder.build_column_matrix(encoder.match(table.features, None))
    abundances = normalize_rows((table.relative_abundances @ column_matrix).tocsr())

    # Mock communities draw their taxa from large branches, and from the negative controls.
    ancestry = ontology.ancestry[sources]
    is_pool = ancestry.sum(axis=0) >= min(_MIN_SOURCES_PER_POOL, len(sources))
    is_pool |= ontology.paths == NEGATIVE_CONTROL_PATH
    mocks = _simulate_mock_communities((ancestry[labels][:, is_pool].T * weights) @ abundances, encoder.taxa, rng)
    all_abundances = sparse.vstack([abundances, mocks], format="csr")
    inputs = compute_network_inputs(all_abundances, np.ones(encoder.column_count), encoder.column_ancestry)
    all_weights = np.r_[weights, np.full(_MOCK_COUNT, config.mock_weight_fraction * weights.sum() / _MOCK_COUNT)]
    columns = select_abundant_columns(inputs, all_weights, np.arange(encoder.column_count), config.max_network_inputs)
    offsets = config.database_adjustment * _compute_logit_offsets(corpus.samples["pipeline"], labels, weights)
    offsets = np.pad(offsets, ((0, _MOCK_COUNT), (0, 0)))
    training_set = TrainingSet(inputs[:, columns], np.pad(labels, (0, _MOCK_COUNT)), all_weights, len(columns), offsets)
    network = train_network(training_set, ontology, sources, {}, rng, config, CPU).get_weights()

    terminal = np.flatnonzero(ontology.is_terminal(sources))
    factors = [_factorize_biome(abundances[labels == i], studies[labels == i], rng, config) for i in terminal]
    components = sparse.vstack(factors, format="csr", dtype=np.float32)
    profiles = Profiles(
        relative_abundances=components,
        prevalence=components.sign(),
        source_indices=np.repeat(terminal, [matrix.shape[0] for matrix in factors]),
        sample_counts=np.ones(components.shape[0], int),
        read_counts=np.zeros(components.shape[0]),
        unseen_feature_mass=sparse.csr_matrix(components.shape, dtype=np.float32),
        upper_bounds=sparse.csr_matrix((len(sources), encoder.column_count), dtype=np.float32),
        exceedance_quantiles=np.zeros((2, 2, len(sources))),
    )
    sample_counts = dict(zip(ontology.paths[sources], np.bincount(labels).tolist()))
    read_counts = dict(zip(ontology.paths[sources], np.bincount(labels, table.read_counts).tolist()))
    summary = TrainingSummary(sample_counts, read_counts, seed, is_reference=True)
    groups = np.arange(len(sources))  # no sources are indistinguishable
    return SourceModel(ontology, "mixture", encoder, sources, columns, network, profiles, groups, None, summary)


def _fit_encoder(table: Table, studies: np.ndarray, config: SourceConfig) -> FeatureEncoder:
    """Encode only the taxa that occur in many studies, because a rarer name would identify its studies."""
    presence = (build_indicator_matrix(studies, studies.max() + 1).T @ table.values > 0).astype(np.float32)
    lineages = list(table.features)
    taxa = TaxonTree.build_consensus(lineages, sum_columns(presence))
    clade_presence = presence @ build_indicator_matrix(taxa.find_taxa(lineages), len(taxa)) @ taxa.ancestry > 0
    taxa = taxa.prune(sum_columns(clade_presence) >= config.min_studies_per_taxon)
    return FeatureEncoder(taxa, to_string_index([]), np.zeros(0, int), np.zeros(0, int), 0, False)


def _compute_logit_offsets(databases: pd.Series, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute log P(source | database) / P(source), of shape (n_samples, n_sources).

    Some biomes occur under one taxonomy database only. With these offsets, the network needn't learn that association.
    """
    codes = pd.factorize(databases)[0]
    joint = np.zeros((codes.max() + 1, labels.max() + 1))
    np.add.at(joint, (codes, labels), weights)
    marginal = joint.sum(axis=0) / joint.sum()
    lift = np.divide(joint / joint.sum(axis=1, keepdims=True), marginal, np.ones(joint.shape), where=marginal > 0)
    return np.log(lift + 0.01, dtype=np.float32)[codes]


def _simulate_mock_communities(pools: np.ndarray, taxa: TaxonTree, rng: np.random.Generator) -> sparse.csr_matrix:
    """Draw communities of the abundant genera in `pools` (n_pools, n_taxa), with even to staggered abundances."""
    genus_pools = pools * ~np.isin(np.arange(len(taxa)), taxa.parents)
    mocks = sparse.lil_matrix((_MOCK_COUNT, len(taxa)))
    for row in range(_MOCK_COUNT):
        weights = genus_pools[row % len(genus_pools)] ** rng.uniform(0.5, 1.2)
        richness = min(int(np.exp(rng.uniform(*np.log(_MOCK_RICHNESS_RANGE)))), int(np.count_nonzero(weights)))
        members = rng.choice(len(taxa), richness, replace=False, p=weights / weights.sum())
        mocks[row, members] = rng.lognormal(0, rng.uniform(0, 2), richness)
    return normalize_rows(mocks.tocsr())


def _factorize_biome(
    abundances: sparse.csr_matrix, studies: np.ndarray, rng: np.random.Generator, config: SourceConfig
) -> sparse.csr_matrix:
    """Fit non-negative factors to a biome's power-transformed `abundances`, at most one for every two `studies`."""
    members = [rng.permutation(np.flatnonzero(studies == i))[:_MAX_SAMPLES_PER_STUDY] for i in np.unique(studies)]
    weights = np.concatenate([np.full(len(rows), 1 / max(len(rows), config.min_group_size)) for rows in members])
    values = sparse.diags(weights) @ normalize_rows(abundances[np.concatenate(members)].power(config.power_exponent))
    columns = np.unique(values.indices)
    factor_count = min(config.max_components, len(members) // _MIN_STUDIES_PER_BIOME)
    nmf = NMF(factor_count, init="nndsvda", solver="mu", beta_loss="kullback-leibler", max_iter=100, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        factors = nmf.fit(values[:, columns].toarray()).components_ ** (1 / config.power_exponent)
    factors /= factors.sum(axis=1, keepdims=True)
    factors *= factors >= _MIN_ABUNDANCE
    return normalize_rows(sparse.csr_matrix(factors) @ build_indicator_matrix(columns, abundances.shape[1]))
