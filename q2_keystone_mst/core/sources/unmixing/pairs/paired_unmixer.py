"""Unmixing each sink into its own sources, and again with other pairs' samples in their place.

Features are matched by exact ID, and there is no reference: being of the same biome earns a source nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from ....compute import show_progress, split_range, to_tensor
from ....data.tables import Table, build_indicator_matrix
from ....stats.randomness import create_rng
from ...results.contributions import SAMPLE_ID
from ...sinks import Sinks
from ..basis import Mode
from ..em import fit_weights, normalise
from ..profiles import build_group_mean_matrix, cluster_samples
from ..supply import within_ceilings
from ..unmixer import SourceAssignment
from .copies import find_copies
from .design import PairDesign

_SINKS_AT_ONCE = 256
_PLAIN_READS = 20


class _Pairing(NamedTuple):
    sink: str
    biome: str
    share: float
    unrelated: float
    p_value: float
    beaten: float  # the part of those compared. A tie counts as half
    compared: int
    source_samples: str


class PairedUnmixer:
    def __init__(
        self, sinks: Sinks, sources: Table, biomes: pd.Series, pairs: pd.Series, seed: int, device: torch.device
    ) -> None:
        model, config = sinks.model, sinks.config
        self._sinks, self._sources, self._seed, self._device = sinks, sources, seed, device
        kinds = np.searchsorted(model.sources, model.ontology.find_nodes(sources.get_labels(biomes)))
        self.design = design = PairDesign.from_metadata(pairs, sources.samples, kinds, sinks.table.samples)
        # The profiles are the source samples, and then the shared ones again, clustered if they are many.
        profiles, self._shared = sources.relative_abundances, np.zeros(0, int)
        if len(design.shared):
            clusters = cluster_samples(sources.take(design.shared), kinds[design.shared], config.max_shared_profiles)
            means = build_group_mean_matrix(clusters, clusters.max() + 1)
            self._shared = len(sources) + np.arange(means.shape[0])
            profiles = sparse.vstack([profiles, means @ profiles[design.shared]], "csr")
            kinds = np.r_[kinds, kinds[design.shared][means.indices[means.indptr[:-1]]]]
        self._kinds, self._profiles = kinds, profiles.astype(np.float32)
        self._tempered_sums = np.ravel(self._profiles.power(config.power_exponent).sum(axis=1))
        self._in_sources = sources.features.get_indexer(sinks.table.features)
        # A pair's own source stands for itself alone. Shared ones vary as the model found.
        is_paired = np.array([bool(units) for units in design.units])
        self._usual_excess = to_tensor(model.profiles.exceedance_quantiles[1] * ~is_paired, device)
        self._pairing: list[_Pairing] = []

    def assign_reads(self, table: Table, rows: slice = slice(None)) -> Iterator[SourceAssignment]:
        numbers, kinds = np.arange(len(table))[rows], np.arange(len(self.design.units))
        for batch in split_range(len(numbers), _SINKS_AT_ONCE):
            own = numbers[batch]
            given = np.vstack([self._divide(table, sink) for sink in show_progress(own, "Tracking")])
            shares = table.relative_abundances[own]
            excess = (1 - given.sum(axis=1)).clip(0) * self._sinks.matching.matched[shares.indices]
            no_biomes, none_borrowed = np.zeros((len(own), 0)), np.zeros(len(own))
            yield SourceAssignment(own, shares, kinds, given, 0 * excess, excess, no_biomes, Mode.BY_ID, none_borrowed)

    def pairing(self) -> pd.DataFrame:
        """A row for each sink that was divided and each kind of source that it has its own of."""
        return pd.DataFrame(self._pairing).rename(columns={"sink": SAMPLE_ID}).round(6)

    def _divide(self, table: Table, sink: int) -> np.ndarray:
        """The fraction (entries, kinds) of each of the sink's features that came from each of its sources."""
        own, config = self.design.own[sink], self._sinks.config
        random = create_rng(self._seed, "unrelated", table.samples[sink])
        fits, swapped = [own], [-1]
        for kind in own:
            others = self.design.unrelated(sink, kind)
            for other in random.permutation(len(others))[: config.max_unrelated_pairs]:
                fits.append(own | {kind: others[other]})
                swapped.append(kind)
        members = [[*(row for unit in fit.values() for row in unit), *self._shared] for fit in fits]
        shares = table.relative_abundances[sink]
        given, is_copy = self._fit(shares, table.depths[sink], members)
        totals = given.sum(2).cpu().numpy().astype(float)
        # An unrelated sample of the same biome may earn more than a copy's true share, but is never the better match.
        scores = (totals + is_copy.cpu().numpy()).round(6)
        for kind, unit in own.items():
            rivals = np.array(swapped) == kind
            self._pairing.append(
                _Pairing(
                    table.samples[sink],
                    self._sinks.model.source_paths[kind],
                    totals[0, kind],
                    totals[rivals, kind].mean() if rivals.any() else np.nan,
                    *_rank_test(scores[0, kind], scores[rivals, kind]),
                    int(rivals.sum()),
                    ", ".join(self._sources.samples[list(unit)]),
                )
            )
        return (given[0].cpu().numpy() / shares.data).T

    def _fit(self, sink: sparse.csr_matrix, depth: float, members: list[list[int]]) -> tuple[Tensor, Tensor]:
        """Shares (fits, kinds, the sink's features), for several sets of profiles, and which kinds are copies."""
        config, device = self._sinks.config, self._device
        used, places = np.unique(np.concatenate(members), return_inverse=True)
        chosen = np.zeros((len(members), len(used)), np.float32)
        chosen[np.repeat(np.arange(len(members)), list(map(len, members))), places] = 1
        is_of_kind = self._kinds[used] == np.arange(len(self.design.units))[:, None]
        means = normalise(to_tensor(chosen[:, None] * is_of_kind, device))  # (fits, kinds, profiles)

        # The columns are the sink's features, and then those of the profiles that it lacks most plainly.
        profiles, features = self._profiles[used], self._in_sources[sink.indices]
        lacking = np.setdiff1d(profiles.indices[profiles.data * depth > _PLAIN_READS], features)
        picking = build_indicator_matrix(np.r_[features, lacking], profiles.shape[1]).T
        wide, of_kind = to_tensor((profiles @ picking).toarray(), device), to_tensor(is_of_kind, device)
        shares, placed = wide[:, : len(features)], to_tensor(sink.data, device).expand(len(members), -1)

        components = shares**config.power_exponent / to_tensor(self._tempered_sums[used], device)[:, None]
        units = torch.as_tensor(self._kinds[used], device=device)
        alive, weights = fit_weights(normalise(placed**config.power_exponent), components, means.sum(1), units, config)
        given = (weights[:, None] * of_kind[:, alive]) @ components[alive]
        given *= (placed / given.sum(1).clamp(min=1e-12))[:, None]
        ceilings = config.upper_bound_factor * (means @ shares**4) ** (1 / 4)
        everywhere, depths = placed[0] > 0, placed.new_full((len(members),), depth)
        given *= within_ceilings(given, ceilings, everywhere, self._usual_excess, depths)[:, None]

        copies, is_copy = find_copies(placed[0], depth, wide, normalise(means.sum(1)), of_kind, config)
        others = given * ~is_copy[..., None]
        room = (placed - copies.sum(1)).clamp(min=0) / others.sum(1).clamp(min=1e-12)
        return copies + others * room.clamp(max=1)[:, None], is_copy


def _rank_test(own: float, others: np.ndarray) -> tuple[float, float]:
    """The p-value of `own` among `others`, and the part of them that it beats."""
    if not len(others):
        return np.nan, np.nan
    return (1 + (others >= own).sum()) / (1 + len(others)), ((others < own) + (others == own) / 2).mean()
