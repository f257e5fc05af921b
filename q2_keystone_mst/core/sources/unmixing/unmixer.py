"""Dividing each sink's reads among the sources.

The network says which sources are there. Expectation-maximisation on tempered abundances, started from its answer,
says how much. The real reads are then shared out by that fit.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...compute import build_aggregation_matrix, show_progress, split_range, to_tensor
from ...data.tables import Table, build_indicator_matrix, get_row_indices, normalize_rows, replace_nonzero_values
from ..classifier.network import Classifier
from ..config import SourceConfig
from ..features.encoder import FeatureMatching
from ..model import SourceModel
from .basis import Basis, Mode, Resolution, matching_modes
from .em import fit_weights, normalise
from .supply import MARKERS, exact_shares, trim_to, within_ceilings

_SINKS_AT_ONCE = 8192


@dataclass(frozen=True)
class SourceAssignment:
    """Where some sinks' reads came from. An entry is one feature of one sink: a stored value of `shares`.

    An entry that matches nothing in the model came from nowhere. The fractions of any other sum to one.
    """

    rows: np.ndarray  # of the table
    shares: sparse.csr_matrix  # those sinks by the table's features
    sources: np.ndarray  # those that gave anything
    source_fractions: np.ndarray  # (entries, sources)
    foreign: np.ndarray  # (entries,): from reference biomes that no source is made of
    excess: np.ndarray  # (entries,): more than the sources could supply
    foreign_biomes: np.ndarray  # (sinks, biomes): shares of the sink
    mode: Mode  # how these sinks were matched
    borrowed: np.ndarray  # (sinks,): the part of the sources' reads that the reference's profiles explain, not theirs

    def sum_by_sink(self, fractions: np.ndarray) -> np.ndarray:
        """From fractions of entries to shares of sinks."""
        entries = self.shares.nnz
        return sparse.csr_matrix((self.shares.data, np.arange(entries), self.shares.indptr)) @ fractions

    def by_feature(self, fractions: np.ndarray) -> sparse.csr_matrix:
        """The part of `shares` that these fractions of its entries are."""
        return replace_nonzero_values(self.shares, self.shares.data * fractions)


class _Shared(NamedTuple):
    """The reads of a batch of sinks, shared out by their fit."""

    sources: Tensor  # those that gave anything
    source_fractions: Tensor  # (sinks, those sources, columns)
    foreign: Tensor  # (sinks, columns)
    foreign_biomes: Tensor  # (sinks, biomes)
    borrowed: Tensor  # (sinks,)


class Unmixer:
    """A model, ready for tables whose features were matched one way."""

    def __init__(
        self, model: SourceModel, matching: FeatureMatching, config: SourceConfig, device: torch.device
    ) -> None:
        basis, self._classifier = Basis(model, matching, config), Classifier.from_model(model, matching, device)
        self._model, self._matching, self._config, self._device = model, matching, config, device
        self._source_of = model.profiles.source_indices
        self._biome_of = basis.reference.profiles.source_indices if basis.reference else np.zeros(0, int)
        units = np.r_[model.representative_indices[self._source_of], len(model.sources) + self._biome_of]
        self._units = torch.as_tensor(units, device=device)
        self._resolution = cache(lambda mode: _Tensors(basis.resolution(mode), device))

    def assign_reads(self, table: Table, rows: slice = slice(None)) -> Iterator[SourceAssignment]:
        numbers = np.arange(len(table))[rows]
        for part in show_progress(split_range(len(numbers), _SINKS_AT_ONCE), "Tracking"):
            own = numbers[part]
            shares = normalize_rows(table.values[own]).astype(np.float32)
            prior = self._classifier.predict_probabilities(shares)
            modes = matching_modes(self._model, shares @ self._matching.has_known_id, self._config)
            for mode in np.unique(modes):
                # Similar sinks use the same columns and components, which keeps a batch's matrices small.
                order = np.flatnonzero(modes == mode)
                order = order[np.argsort(prior[order].argmax(axis=1), kind="stable")]
                for batch in split_range(len(order), 1024 if self._device.type == "cuda" else 64):
                    at = order[batch]
                    yield self._divide(Mode(mode), own[at], shares[at], table.depths[own[at]], prior[at])

    def predict_proportions(self, table: Table) -> np.ndarray:
        """Samples by sources."""
        shares = np.zeros((len(table), len(self._model.sources)))
        for part in self.assign_reads(table):
            shares[np.ix_(part.rows, part.sources)] = part.sum_by_sink(part.source_fractions)
        return shares

    def _divide(
        self, mode: Mode, rows: np.ndarray, shares: sparse.csr_matrix, reads: np.ndarray, prior: np.ndarray
    ) -> SourceAssignment:
        config, device, resolution = self._config, self._device, self._resolution(mode)
        sinks, depths = shares @ resolution.placing, to_tensor(reads, device)
        columns = np.unique(sinks.indices)
        placed, at = to_tensor(sinks[:, columns].toarray(), device), torch.as_tensor(columns, device=device).long()
        components = resolution.components[at].T
        used, weights = fit_weights(
            normalise(placed**config.power_exponent), components, self._start(prior), self._units, config
        )
        sources, given, foreign, foreign_biomes, borrowed = self._share_out(
            resolution, placed, components[used], used, weights, to_tensor(prior, device)
        )

        # Reads that no source has at all are the sign of a stranger.
        strange = given.sum(1) @ (resolution.means[at].sum(1) == 0).float()
        if config.use_upper_bounds and resolution.limited[at].any():
            ceilings, usual = resolution.upper_bounds[at][:, sources].T, resolution.exceedance_quantiles[:, sources]
            given = given * within_ceilings(given, ceilings, resolution.limited[at], usual, depths)[:, None]
        strange = torch.maximum(strange, (placed - foreign - given.sum(1)).sum(1))
        # By sink, so that no result depends on the features of the table's other sinks.
        is_limited = (placed @ (~resolution.limited[at]).float() == 0) & resolution.limited[resolution.markers].all()
        if config.max_shared_to_novel_ratio and len(sources) and is_limited.any():
            markers, expected = resolution.markers[sources.cpu().numpy()], resolution.marker_shares[sources]
            found = to_tensor(sinks[:, markers.ravel()].toarray(), device).reshape(len(rows), *expected.shape)
            exact = torch.where(is_limited[:, None], exact_shares(found, expected, config), torch.inf)
            if exact.isfinite().any():
                given = trim_to(
                    given, exact, resolution.means[at][:, sources].T, config.max_shared_to_novel_ratio * strange
                )
        givers, given = self._split_look_alikes(sources.cpu().numpy(), given, prior)

        # Every feature of a column is divided as the column is. The one past the last stands for no column.
        positions = np.full(len(resolution.columns) + 1, len(columns))
        positions[columns] = np.arange(len(columns))
        excess = (placed - given.sum(1) - foreign).clamp(min=0)
        parts = torch.cat([given, foreign[:, None], excess[:, None]], 1)
        fractions = torch.nn.functional.pad(normalise(parts.mT), (0, 0, 0, 1)).cpu().numpy()
        fractions = fractions[get_row_indices(shares), positions[resolution.feature_columns[shares.indices]]]
        return SourceAssignment(
            rows,
            shares,
            givers,
            source_fractions=fractions[:, :-2],
            foreign=fractions[:, -2],
            excess=fractions[:, -1],
            foreign_biomes=foreign_biomes.cpu().numpy(),
            mode=mode,
            borrowed=borrowed.cpu().numpy(),
        )

    def _split_look_alikes(self, sources: np.ndarray, given: Tensor, prior: np.ndarray) -> tuple[np.ndarray, Tensor]:
        """The fit divides their joint share by chance. The network's probabilities are the better guess."""
        alike = self._model.representative_indices
        if len(set(alike)) == len(alike):
            return sources, given
        members = np.flatnonzero(np.isin(alike, alike[sources]))
        splitting = (alike[members] == alike[sources, None]) * (prior[:, None, members] + 1e-3)
        return members, normalise(to_tensor(splitting, self._device)).mT @ given

    def _start(self, prior: np.ndarray) -> Tensor:
        """The starting weights (sinks, components). Each source's, and each biome's, is spread over its components."""
        ours = prior + self._config.prior_floor
        ours /= ours.sum(axis=1, keepdims=True) * np.bincount(self._source_of, minlength=ours.shape[1]).clip(1)
        sizes = np.bincount(self._biome_of)
        theirs = self._config.reference_weight / (np.count_nonzero(sizes) * sizes[self._biome_of])
        return to_tensor(
            np.hstack([ours[:, self._source_of], np.broadcast_to(theirs, (len(prior), len(theirs)))]), self._device
        )

    def _share_out(
        self, resolution: _Tensors, placed: Tensor, components: Tensor, used: Tensor, weights: Tensor, prior: Tensor
    ) -> _Shared:
        """Each column's reads go to the components by their part in the fit, and from those to sources."""
        count, device = len(self._model.sources), self._device
        owners = torch.as_tensor(np.r_[self._source_of, count + self._biome_of], device=device)[used]
        scaled = placed / (weights @ components).clamp(min=1e-12)
        totals = (weights * (scaled @ components.T)) @ build_aggregation_matrix(
            owners, count + len(resolution.credited)
        )
        # A reference biome's reads are divided among the sources that it stands for, by what those gave themselves
        # and by the network's probabilities.
        claims = ((totals[:, :count] + 0.02) * (prior + self._config.assignment_floor))[..., None] * resolution.claims
        credit = claims / claims.sum(1, keepdim=True).clamp(min=1e-30) * resolution.credited
        credited = (credit @ totals[:, count:, None])[..., 0]
        gave = totals[:, :count] + credited
        sources = gave.amax(0).nonzero()[:, 0]
        itself = (sources[:, None] == torch.arange(count, device=device)).expand(len(placed), -1, -1)
        owned = torch.cat([itself, credit[:, sources]], 2)
        given = (owned[..., owners] * weights[:, None]) @ components * scaled[:, None]
        uncredited = torch.cat([placed.new_zeros(count), 1 - resolution.credited])
        foreign = (weights * uncredited[owners]) @ components * scaled
        borrowed = credited.sum(1) / gave.sum(1).clamp(min=1e-6)
        return _Shared(sources, given, foreign, (totals * uncredited)[:, count:], borrowed)


class _Tensors:
    """A resolution on the device, by column first, and only for the columns that the table uses."""

    def __init__(self, resolution: Resolution, device: torch.device) -> None:
        means = resolution.means.toarray()
        markers = np.argsort(-means, axis=1, kind="stable")[:, :MARKERS]
        markers = np.pad(markers, ((0, 0), (0, MARKERS - markers.shape[1])))
        marker_shares = np.take_along_axis(means, markers, 1) * (np.arange(MARKERS) < means.shape[1])
        self.columns = np.union1d(resolution.feature_columns[resolution.feature_columns >= 0], markers)
        self.feature_columns = np.where(
            resolution.feature_columns >= 0, np.searchsorted(self.columns, resolution.feature_columns), -1
        )
        self.placing = build_indicator_matrix(self.feature_columns, len(self.columns))
        self.components, self.means, self.upper_bounds = (
            to_tensor(matrix[:, self.columns].T.toarray(order="C"), device)
            for matrix in (resolution.components, resolution.means, resolution.upper_bounds)
        )
        self.limited = torch.as_tensor(resolution.limited[self.columns], device=device)
        self.credited, self.claims = (to_tensor(part, device) for part in resolution.kinship)
        self.exceedance_quantiles = to_tensor(resolution.exceedance_quantiles, device)
        self.markers, self.marker_shares = np.searchsorted(self.columns, markers), to_tensor(marker_shares, device)
