"""Which reference biomes stand for a user's sources, and which are foreign to them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from ...compute import CPU, build_aggregation_matrix, to_tensor
from ...data.tables import normalize_rows
from ..config import SourceConfig
from ..model import SourceModel
from .em import fit_weights, normalise
from .profiles import build_group_mean_matrix


def temper(shares: sparse.csr_matrix, config: SourceConfig) -> sparse.csr_matrix:
    return normalize_rows(shares.power(config.power_exponent)).astype(np.float32)


class Kinship(NamedTuple):
    credited: np.ndarray  # (biomes,): the part of each one's reads that counts toward the sources at all
    claims: np.ndarray  # (sources, biomes): on that part


def find_kinship(
    sources: sparse.csr_matrix, reference: SourceModel, kindred: tuple[float, float], config: SourceConfig
) -> Kinship:
    """For tempered `sources` over the reference's taxa.

    A source is made of the biomes that explain much of it. Those, and biomes much like them, count toward it.
    """
    biome_of, biomes = reference.profiles.source_indices, len(reference.sources)
    components, units = temper(reference.profiles.relative_abundances, config), torch.as_tensor(biome_of)
    start = to_tensor(1 / np.bincount(biome_of)[biome_of], CPU).expand(sources.shape[0], -1)
    used, weights = fit_weights(
        normalise(to_tensor(sources.toarray(), CPU)),
        to_tensor(components.toarray(), CPU),
        start,
        units,
        replace(config, sparsity_factor=config.sparsity_factor / 2),
    )
    parts = (weights @ build_aggregation_matrix(units[used], biomes)).numpy()
    made_of = (parts > 0) & (parts >= np.minimum(config.min_biome_weight, parts.max(axis=1, keepdims=True)))
    roots = (build_group_mean_matrix(biome_of, biomes) @ components).sqrt()
    likeness = (made_of[:, :, None] * (roots @ roots.T).toarray()).max(axis=1)
    credit = np.interp(likeness, kindred, (0, 1))
    # The likest source has most of the claim, and one that is made of the biome has more.
    return Kinship(credit.max(axis=0), credit * (likeness**8 + parts))
