"""Tracking each sink to its paired sources."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.mixtures import draw_mixture_reads
from q2_keystone_mst.core.sources.results.contributions import Contributions
from q2_keystone_mst.core.sources.unmixing.pairs.cohort import compute_cohort_tests
from q2_keystone_mst.core.stats.randomness import create_rng

from . import baselines, datasets
from .measure import time_call
from .trackers import create_tracker

SHUFFLE_COUNT = 10
_PAIR_COUNT = 80
_DEPTH = 10_000


def time_pair_tracking(
    sources: Table, sinks: Table, biomes: pd.Series, pairs: pd.Series
) -> tuple[float, Contributions]:
    """Fit and track. The seconds are those of tracking, which includes the fits to unrelated sources."""
    tracker = create_tracker().fit(sources, biomes)
    return time_call(tracker.predict_paired_proportions, sinks, sources, biomes, pairs, full_output=True)


def get_pairing(contributions: Contributions) -> pd.DataFrame:
    """Return the comparison of each sink's paired sources with unrelated ones."""
    assert contributions.pairing is not None, "The contributions are not from paired tracking."
    return contributions.pairing


@cache
def load_infants() -> tuple[Table, pd.DataFrame]:
    """Load backhed-infants, and its metadata with an `age` column."""
    table = datasets.load_table("backhed-infants")
    metadata = datasets.load_metadata("backhed-infants").loc[table.samples]
    return table, metadata.assign(age=metadata["biome"].str.split(":").str[1])


def _draw_triples(name: str, rng: np.random.Generator) -> tuple[Table, np.ndarray]:
    """Return a table, and for each pair the row indices of two sources and of one sample that is not a source."""
    if name == "backhed-infants":
        table, metadata = load_infants()
        ages = ("mother", "baby_fourthmonth", metadata["age"][metadata["role"] == "sink"].iloc[0])
        indices_by_age = [rng.permutation(np.flatnonzero(metadata["age"] == age))[:_PAIR_COUNT] for age in ages]
        return table, np.column_stack(indices_by_age)
    table = datasets.load_table(name)
    indices = rng.permutation(np.flatnonzero(table.totals >= 2000))
    return table, indices[: 3 * _PAIR_COUNT].reshape(_PAIR_COUNT, 3)


def _score_known_pairs(name: str, component_count: int, seed: int) -> dict[str, float]:
    """Mix each sink from the first `component_count` samples of its triple, and score the estimates."""
    rng = create_rng(seed, "pairs")
    table, triples = _draw_triples(name, rng)
    pair_indices = np.arange(_PAIR_COUNT)
    truth = rng.dirichlet(np.ones(component_count), _PAIR_COUNT)
    weights = sparse.lil_matrix((_PAIR_COUNT, len(table)))
    weights[pair_indices[:, None], triples[:, :component_count]] = truth
    sinks = draw_mixture_reads(table, weights.tocsr(), _DEPTH, rng)
    source_ids = table.samples[triples[:, :2].ravel()]
    biomes = pd.Series(["A", "B"] * _PAIR_COUNT, source_ids)
    pairs = pd.Series(np.r_[pair_indices.repeat(2), pair_indices].astype(str), source_ids.append(sinks.samples))
    _, result = time_pair_tracking(table.select_samples(source_ids), sinks, biomes, pairs)

    abundances = table.relative_abundances.toarray()
    sink_abundances = sinks.to_frame().reindex(columns=table.features, fill_value=0).to_numpy() / _DEPTH
    baseline = [
        baselines.fit_mixture_weights(abundances[triple[:2]], sink[None])[0]
        for triple, sink in zip(triples, sink_abundances)
    ]
    return {
        "default": np.abs(result.proportions[["root:A", "root:B"]].to_numpy() - truth[:, :2]).mean(),
        "plain EM": np.abs(np.array(baseline) - truth[:, :2]).mean(),
        "p ≤ 0.05": (get_pairing(result)["p_value"] <= 0.05).mean(),
    }


def measure_known_pairs(seed: int = 0) -> pd.DataFrame:
    """Measure a source's mean absolute error in 80 sinks of 10,000 reads, mixed from two paired sources."""
    rows = {
        (name, case): _score_known_pairs(name, component_count, seed)
        for name in ("backhed-infants", "parkinsons-asv", "fmt-donors")
        for case, component_count in (("paired sources only", 2), ("an unlisted sample too", 3))
    }
    return pd.DataFrame(rows).T


def measure_mother_infant_pairs() -> pd.DataFrame:
    """Track backhed-infants at 12 months to their own mothers, and to ten permutations of the mothers."""
    table, metadata = load_infants()
    sources = table.take((metadata["age"] == "mother").to_numpy())
    sinks = table.take((metadata["role"] == "sink").to_numpy())
    rows = []
    for seed in range(SHUFFLE_COUNT + 1):
        pairs = metadata["family"].copy()
        if seed:
            shuffled_ids = create_rng(seed, "families").permutation(sources.samples)
            pairs[shuffled_ids] = np.roll(pairs[shuffled_ids], 1)
        seconds, result = time_pair_tracking(sources, sinks, metadata["age"], pairs)
        cohort = compute_cohort_tests(get_pairing(result)).iloc[0]
        rows.append(
            {
                "pairs": "false" if seed else "true",
                **cohort[["share", "unrelated"]],
                "cohort p": cohort["p_value"],
                "cohorts with p ≤ 0.05": cohort["p_value"] <= 0.05,
                "sinks with p ≤ 0.05": cohort["significant"] / len(sinks),
                "ms a sink": 1000 * seconds / len(sinks),
            }
        )
    return pd.DataFrame(rows).groupby("pairs", sort=False).mean()


def measure_donor_identification() -> pd.DataFrame:
    """Measure how often fmt-donors' true donor ranks first of five, each fitted with the pre-transplant sample."""
    table = datasets.load_table("fmt-donors")
    metadata = datasets.load_metadata("fmt-donors").loc[table.samples]
    transplants_by_donor = metadata.dropna(subset="transplant").groupby("donor")["transplant"].unique().str.join(",")
    pairs = metadata["transplant"].mask(metadata["time"] == "donor", metadata["donor"].map(transplants_by_donor))
    is_sink = (metadata["role"] == "sink").to_numpy()
    seconds, result = time_pair_tracking(table.take(~is_sink), table.take(is_sink), metadata["time"], pairs)
    is_ranked_first = get_pairing(result).query("biome == 'root:donor'").set_index("sample-id")["beaten"] == 1

    abundances = pd.DataFrame(table.relative_abundances.toarray(), table.samples)
    sample_ids_by_donor = metadata.query("time == 'donor'").groupby("donor").groups
    methods = {"plain EM": baselines.fit_mixture_weights, "EM on square roots": baselines.unmix_square_roots}
    rows = {}
    for sink_id, sink in metadata[is_sink].iterrows():
        recipient_ids = metadata.index[(metadata["time"] == "before") & (metadata["transplant"] == sink["transplant"])]
        rows[sink_id] = {"time": sink["time"], "default": is_ranked_first[sink_id]}
        for method, unmix in methods.items():
            proportions = {}
            for donor, donor_ids in sample_ids_by_donor.items():
                sources = abundances.loc[[*donor_ids, *recipient_ids]].to_numpy()
                proportions[donor] = unmix(sources, abundances.loc[[sink_id]].to_numpy())[0, : len(donor_ids)].sum()
            rows[sink_id][method] = pd.Series(proportions).idxmax() == sink["donor"]
    is_correct = pd.DataFrame.from_dict(rows, orient="index")
    accuracy = is_correct.groupby("time").mean()
    accuracy.loc["all"] = is_correct.drop(columns="time").mean()
    accuracy.loc["all", "ms a sink"] = 1000 * seconds / len(is_correct)
    return accuracy


SIMULATED: list = []
REAL = [measure_known_pairs, measure_mother_infant_pairs, measure_donor_identification]
