"""Which source samples belong to which sinks."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....data.tables import check_numeric_ids
from ....errors import InputError, check_ids_present, format_count, format_ids
from ...ontology.labels import fold_text, format_cell

Unit = tuple[int, ...]  # the samples of one kind of source that one pair has


@dataclass(frozen=True)
class PairDesign:
    shared: np.ndarray  # the source samples with no value, which every sink uses
    units: list[list[Unit]]  # by kind: the distinct ones. One donor's many patients have the same
    own: list[dict[int, Unit]]  # by sink, then kind

    @classmethod
    def from_metadata(cls, pairs: pd.Series, sources: pd.Index, kinds: np.ndarray, sinks: pd.Index) -> PairDesign:
        """`kinds` numbers each source sample's biome."""
        check_ids_present(sources.append(sinks), pairs.index, "sample", "the metadata")
        check_numeric_ids(pairs[sources.append(sinks)])
        members: dict[str, dict[int, Unit]] = defaultdict(lambda: defaultdict(tuple))
        values = [_values(text) for text in pairs[sources]]
        for row, own_values in enumerate(values):
            for value in own_values:
                members[value][kinds[row]] += (row,)
        sink_values = pd.Series([_values(text) for text in pairs[sinks]], sinks)
        if len(several := sinks[sink_values.map(len) > 1]):
            raise InputError(
                f"Column {pairs.name!r} lists several values for {format_count(several, 'sink')}: "
                f"{format_ids(several)}. Only a source may. Give each sink one value, and list it for each of that "
                "sink's sources."
            )
        own = [dict(members.get(value[0], {})) if value else {} for value in sink_values]
        shared = np.flatnonzero([not own_values for own_values in values])
        # An empty value selects the shared sources alone. Any other value must match a source.
        allows_empty = len(shared) > 0 and any(own)
        unmatched = sinks[[not units and (bool(value) or not allows_empty) for units, value in zip(own, sink_values)]]
        if len(unmatched):
            raise InputError(
                f"No source has the {pairs.name!r} of {format_count(unmatched, 'sink')}: {format_ids(unmatched)}, "
                f"which have {format_ids(pairs[unmatched].map(format_cell).unique())}. The sources in the table have "
                f"{format_ids(members)}. Correct the values, or leave those sinks out by leaving their role blank."
                + " To track a sink to the shared sources alone, leave its value empty."
                * allows_empty
            )
        units = [sorted({pair[kind] for pair in members.values() if kind in pair}) for kind in range(kinds.max() + 1)]
        return cls(shared, units, own)

    def unrelated(self, sink: int, kind: int) -> list[Unit]:
        """Other pairs' sources of that kind, with no sample in common with the sink's own."""
        own = set(self.own[sink][kind])
        return [unit for unit in self.units[kind] if own.isdisjoint(unit)]


def _values(cell: object) -> list[str]:
    return list(dict.fromkeys(filter(None, map(fold_text, format_cell(cell).split(",")))))
