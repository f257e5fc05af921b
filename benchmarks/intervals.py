"""Coverage of the 90% intervals by read depth and source sample count, and the effect of the seed on proportions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.config import DEFAULT_CONFIG, SourceConfig
from q2_keystone_mst.core.sources.mixtures import draw_mixture_reads, draw_mixture_weights
from q2_keystone_mst.core.sources.simulation import simulate_study
from q2_keystone_mst.core.stats.randomness import create_rng

from . import corpus, mixtures
from .sources import build_held_out_config, load_study
from .trackers import create_tracker

DEPTHS = (20, 100, 1000, 100_000)
DRAW_COUNT = 6
SEED_COUNT = 4
_HMP_SITES = ("Fecal", "Saliva", "Supragingival_plaque", "Nasal_cavity", "Mid_vagina")


class _Sources(NamedTuple):
    table: Table
    biomes: pd.Series
    taxonomy: pd.Series | None
    config: SourceConfig


def _load_knights_sources() -> _Sources:
    table, _, metadata, taxonomy = load_study("sourcetracker-knights")
    config = corpus.build_config_without(mixtures.KNIGHTS_STUDIES)
    return _Sources(table.take((metadata["role"] == "source").to_numpy()), metadata["biome"], taxonomy, config)


def _load_hmp_sources() -> _Sources:
    table, _, metadata, taxonomy = load_study("human-sites")
    is_source = metadata["biome"].str.endswith(_HMP_SITES) & (metadata["study"] == "HMP")
    return _Sources(table.take(is_source.to_numpy()), metadata["biome"], taxonomy, build_held_out_config("human-sites"))


def _measure_coverage(sources: _Sources, sample_counts: tuple[int, ...], seed: int) -> pd.DataFrame:
    """Return coverage and width by depth (columns), for each number of training samples per source (rows)."""
    labels = sources.biomes[sources.table.samples]
    rows = []
    for sample_count in sample_counts:
        for draw_index in range(DRAW_COUNT):
            rng = create_rng(seed, "coverage", sample_count, draw_index)
            is_training = labels.index.isin(labels.groupby(labels).sample(sample_count, random_state=rng).index)
            tracker = create_tracker(min_matched=0, random_state=draw_index, config=sources.config)
            tracker.fit(sources.table.take(is_training), labels, sources.taxonomy)
            paths = tracker.model_.source_paths
            held_out = sources.table.take(~is_training)
            weights = draw_mixture_weights(labels[~is_training].to_numpy(), 100, rng)
            truth = weights @ pd.get_dummies(labels[~is_training])[paths].to_numpy(float)
            is_present = truth > 0
            for depth in DEPTHS:
                sinks = draw_mixture_reads(held_out, weights, depth, rng)
                lower, upper = mixtures.get_bounds(tracker.predict_proportions(sinks, full_output=True), paths)
                coverage = ((lower <= truth) & (truth <= upper))[is_present].mean()
                width = (upper - lower)[is_present].mean()
                rows.append({"samples a source": sample_count, "reads": depth, "coverage": coverage, "width": width})
    means = pd.DataFrame(rows).pivot_table(index="samples a source", columns="reads").round(2)
    return means.set_axis([f"{metric}, {depth:,}" for metric, depth in means.columns], axis=1)


def measure_simulated_coverage(seed: int = 0) -> pd.DataFrame:
    """Measure the coverage of present sources in mixtures of two to four held-out samples, over six training sets."""
    counts, metadata, taxonomy, _ = simulate_study(replicate_count=130, sink_count=1)
    sources = _Sources(Table.from_frame(counts[:-1]), metadata["biome"], taxonomy, DEFAULT_CONFIG)
    return _measure_coverage(sources, (2, 3, 10, 100), seed)


def measure_real_coverage(seed: int = 0) -> pd.DataFrame:
    """Measure the same coverage with Knights' four sources, and with five Human Microbiome Project body sites."""
    knights = _measure_coverage(_load_knights_sources(), (2, 3, 10, 30), seed)
    hmp = _measure_coverage(_load_hmp_sources(), (2, 3, 10, 100), seed)
    return pd.concat({"Knights": knights, "HMP": hmp})


def _compare_seeds(sources: _Sources, sinks: Table) -> dict[str, float]:
    results = []
    for seed in range(SEED_COUNT):
        tracker = create_tracker(random_state=seed, config=sources.config)
        tracker.fit(sources.table, sources.biomes, sources.taxonomy)
        results.append(tracker.predict_proportions(sinks, full_output=True))
    ranges = np.ptp([result.proportions for result in results], axis=0).max(axis=1)
    max_lower = np.max([result.lower for result in results], axis=0)
    min_upper = np.min([result.upper for result in results], axis=0)
    return {
        "largest": ranges.max(),
        "sinks over 0.02": (ranges > 0.02).mean(),
        "disjoint": (max_lower > min_upper).any(axis=1).mean(),
    }


def measure_seed_sensitivity() -> pd.DataFrame:
    """Compare four seeds on Knights' 125 sinks and emp-mixtures: the range of a proportion, and disjoint intervals."""
    table, _, metadata, _ = load_study("sourcetracker-knights")
    emp = mixtures.build_emp_problems()[0]
    emp_sources = _Sources(emp.sources, emp.biomes, emp.taxonomy, build_held_out_config("emp-2k"))
    rows = {
        "Knights": _compare_seeds(_load_knights_sources(), table.take((metadata["role"] == "sink").to_numpy())),
        "emp-mixtures": _compare_seeds(emp_sources, emp.sinks),
    }
    return pd.DataFrame(rows).T


SIMULATED = [measure_simulated_coverage]
REAL = [measure_real_coverage, measure_seed_sensitivity]
