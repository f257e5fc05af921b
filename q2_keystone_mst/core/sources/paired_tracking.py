"""Source tracking in a paired design, where each sink has its own source samples."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from msgspec import structs

from ..compute import CPU
from ..data.tables import Table
from ..errors import InputError
from .results.contributions import Contributions
from .sinks import Sinks
from .tracking import collect_contributions, track_shard
from .unmixing.pairs.paired_unmixer import PairedUnmixer


def track_pairs(
    sinks: Sinks,
    sources: Table,
    biomes: pd.Series,
    pairs: pd.Series,
    seed: int = 0,
    device: torch.device = CPU,
) -> Contributions:
    """Track each sink to its paired source samples, and test them against unrelated ones.

    Parameters
    ----------
    sinks : Sinks
    sources : Table
        The training samples of `sinks.model`.
    biomes : Series
        Labels by source sample ID.
    pairs : Series
        Pair IDs by source and sink sample ID. A source without one is shared by all sinks.
    seed : int
    device : torch.device

    Returns
    -------
    Contributions
        With `pairing`, and without intervals.
    """
    model = sinks.model
    if model.objective != "mixture":
        raise InputError("Class scores are not defined for a pair. Use objective 'mixture', or omit `pair_column`.")
    # The accuracy, indistinguishable groups and error model describe whole biomes, and don't apply to one pair.
    summary = structs.replace(model.summary, held_out_sample_count=0, top1=None)
    model = replace(model, representative_indices=np.arange(len(model.sources)), error_model=None, summary=summary)
    sinks = replace(sinks, model=model)
    unmixer = PairedUnmixer(sinks, sources, biomes, pairs, seed, device)
    shard = track_shard(sinks, device=device, assignments=unmixer.assign_reads(sinks.table))
    return replace(collect_contributions(sinks, [shard]), pairing=unmixer.pairing())
