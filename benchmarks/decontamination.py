"""`decontaminate` where every read's origin is known, against decontam's rules, and its time and memory."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from q2_keystone_mst import decontaminate
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.results.decontamination import Decontamination
from q2_keystone_mst.core.stats.randomness import create_rng

from . import baselines, corpus
from .contamination_cases import Case, build_case, build_cases, load_corpus_samples
from .measure import call_in_subprocess, measure_best_time, time_call

MIN_NATIVE_KEPT = 0.98


def run_case(case: Case) -> tuple[pd.DataFrame, Decontamination]:
    """Return the reads that `decontaminate` removes from the samples of `case`, and its record."""
    counts = case.counts
    metadata = pd.DataFrame({"is_control": counts.index.isin(case.controls.index)}, counts.index)
    optional_columns = {"concentration_column": case.concentrations, "well_column": case.wells}
    columns = {name: column for name, column in optional_columns.items() if column is not None}
    options = {name: name for name in columns}
    cleaned, record = decontaminate(counts, metadata.assign(**columns), "is_control", True, threads=1, **options)
    return counts.loc[cleaned.index] - cleaned, record


def score_removal(case: Case, removed: np.ndarray) -> dict[str, float]:
    """Score `removed` reads of shape (n_samples, n_features). In an entry of both kinds, contaminants go first."""
    native, contaminants = case.native.to_numpy(), case.contaminants.to_numpy()
    true_positives = np.minimum(removed, contaminants)
    is_in_controls = case.controls.any().to_numpy()
    return {
        "native kept": 1 - (removed - true_positives).sum() / native.sum(),
        "removed, in controls": true_positives[:, is_in_controls].sum()
        / (contaminants[:, is_in_controls].sum() or np.nan),
        "removed, of all": true_positives.sum() / (contaminants.sum() or np.nan),
        "misassigned": np.abs(removed - contaminants).sum() / (native + contaminants).sum(),
    }


def score_cases(cases: Iterable[Case], remove: Callable[[Case], np.ndarray]) -> pd.DataFrame:
    """Score a method on each case, in a row that is indexed by family and name."""
    return pd.DataFrame({(case.family, case.name): score_removal(case, remove(case)) for case in cases}).T


def summarize_scores(scores: pd.DataFrame) -> dict[str, float]:
    """Average the scores of some cases, and count those that lose too many native reads."""
    kept = scores["native kept"]
    worst_case = {"lowest kept": kept.min(), f"under {MIN_NATIVE_KEPT:.0%} kept": (kept < MIN_NATIVE_KEPT).sum()}
    worst_case["lowest kept, clean"] = kept[scores["removed, of all"].isna()].min()
    return {"cases": len(scores), **worst_case, **scores.mean()}


def _score_decontam(case: Case) -> dict[str, float]:
    """Return the misassigned fraction under each rule and threshold. Without concentrations, depth stands in."""
    samples = (case.native + case.contaminants).to_numpy()
    concentrations = samples.sum(axis=1) if case.concentrations is None else case.concentrations.to_numpy()
    prevalence = baselines.compute_decontam_prevalence_scores(case.controls.to_numpy(), samples)
    frequency = baselines.compute_decontam_frequency_scores(samples, concentrations)
    rules = {
        "prevalence": prevalence,
        "frequency": frequency,
        "combined": baselines.combine_decontam_scores(prevalence, frequency),
        "either": np.fmin(prevalence, frequency),
    }
    return {
        f"{rule} at {threshold}": score_removal(case, samples * (scores < threshold))["misassigned"]
        for rule, scores in rules.items()
        for threshold in (0.1, 0.5)
    }


@cache
def load_cases(half_name: str) -> list[Case]:
    """Build and cache the cases of one half."""
    return list(build_cases(half_name))


def measure_accuracy(half_name: str = "test") -> pd.DataFrame:
    """Score each family of the test half, as means over its cases.

    The last columns are the misassigned reads of baselines: decontam's best rule and threshold for the family, which
    are chosen with the truth, and the removal of every feature that a control has.
    """
    cases = load_cases(half_name)
    scores = score_cases(cases, lambda case: run_case(case)[0].to_numpy())
    decontam = pd.DataFrame([_score_decontam(case) for case in cases], scores.index)
    naive = score_cases(cases, lambda case: ((case.native + case.contaminants) * case.controls.any()).to_numpy())
    rows = {}
    for family in [*scores.index.unique(0), slice(None)]:
        decontam_means = decontam.loc[family].mean()
        rows[family if isinstance(family, str) else "all"] = summarize_scores(scores.loc[family]) | {
            "decontam": decontam_means.min(),
            "decontam's rule": decontam_means.idxmin(),
            "every feature of the controls": naive.loc[family]["misassigned"].mean(),
        }
    return pd.DataFrame(rows).T


def measure_salter_dilutions() -> pd.DataFrame:
    """Score each case of salter-dilutions. ICL is in the tuning half."""
    cases = [case for half in ("tuning", "test") for case in load_cases(half) if case.family == "salter-dilutions"]
    scores = score_cases(cases, lambda case: run_case(case)[0].to_numpy()).droplevel(0)
    return scores.assign(decontam=[min(_score_decontam(case).values()) for case in cases])


def measure_calibration() -> pd.DataFrame:
    """Bin the test half's features by their reported probability, and count their contaminant reads.

    Features are weighted by their reads, and cases equally.
    """
    frames = []
    for case in load_cases("test"):
        totals = (case.native + case.contaminants).sum()
        probabilities = run_case(case)[1].features.set_index("feature_id")["probability"][totals.index]
        columns = {"reads": totals, "expected": totals * probabilities, "true": case.contaminants.sum()}
        frames.append((pd.DataFrame(columns) / totals.sum()).assign(probability=probabilities))
    features = pd.concat(frames)
    bins = pd.cut(features["probability"], [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], include_lowest=True)
    sums = features.groupby(bins.to_numpy(), observed=True).sum()
    columns = {"mean probability": sums["expected"], "contaminant reads": sums["true"]}
    return pd.DataFrame(columns).div(sums["reads"], axis=0).assign(weight=sums["reads"] / sums["reads"].sum())


def measure_cross_contamination_claims() -> pd.DataFrame:
    """Count the controls that are reported as cross-contaminated, where 80% or none of each is from a sample."""
    rows = []
    for case in load_cases("test"):
        is_positive = case.family.startswith("cross-contaminated controls")
        if is_positive or case.family in ("clean samples", "spike-ins, the controls"):
            reported = run_case(case)[1].controls["most_similar_sample"].to_numpy()
            origins = case.native.index[[0, 15, 30]] if is_positive else [None] * len(reported)
            rows += [(case.family, name != "", name == origin) for name, origin in zip(reported, origins)]
    return pd.DataFrame(rows, columns=["family", "reported", "with its true origin"]).groupby("family").mean()


def measure_corpus_studies() -> pd.DataFrame:
    """Decontaminate each corpus study that has 10 samples and a negative control. The truth is unknown."""
    samples = corpus.load_corpus().samples
    sample_counts = (~samples["biome"].str.contains("Laboratory")).groupby(samples["study"]).sum()
    rows = {}
    for study in samples["study"][samples["biome"].str.endswith("Blank")].unique():
        if sample_counts[study] >= 10:
            counts = load_corpus_samples(study, "^(?!.*Laboratory)")
            record = run_case(build_case("", study, counts, 0 * counts, load_corpus_samples(study, "Blank")))[1]
            rows[study] = {
                "samples": len(record.samples),
                "controls": len(record.controls),
                "removed from the mean sample": record.samples["removed_fraction"].mean(),
                "most removed": ", ".join(record.features.query("removed > 0")["taxon"][:4]),
            }
    return pd.DataFrame(rows).T


def simulate_large_run(sample_count: int) -> tuple[Table, pd.DataFrame]:
    """Draw samples of 300 native features, with 0 to 40% of 100 contaminants, and a control for every 100 samples."""
    rng = create_rng(0, "large run")
    row_count, native_count = sample_count + sample_count // 100, 20_000
    levels = np.r_[rng.uniform(0, 0.4, sample_count), np.ones(row_count - sample_count)][:, None]
    native_columns = rng.choice(native_count, (row_count, 300), p=rng.dirichlet(np.full(native_count, 0.05)))
    columns = np.c_[native_columns, np.tile(native_count + np.arange(100), (row_count, 1))]
    native = (1 - levels) * rng.dirichlet(np.full(300, 0.5), row_count)
    counts = rng.multinomial(20_000, np.c_[native, levels * rng.dirichlet(60 * rng.dirichlet(np.ones(100)), row_count)])
    values = sparse.coo_matrix((counts.ravel(), (np.arange(row_count).repeat(400), columns.ravel())))
    features = [f"{'native' if index < native_count else 'contaminant'} {index}" for index in range(values.shape[1])]
    metadata = pd.DataFrame({"is_control": levels[:, 0] == 1}, [f"row {index}" for index in range(row_count)])
    return Table.build(values, metadata.index, features), metadata


def _time_large_run(sample_count: int) -> dict[str, float]:
    table, metadata = simulate_large_run(sample_count)
    seconds, (_, record) = time_call(decontaminate, table, metadata, "is_control", True, threads=1)
    sums = record.features.groupby(record.features["feature_id"].str.split().str[0])[["removed", "amount"]].sum()
    removed = (sums["removed"] / sums["amount"]).add_suffix(" reads removed")
    return {"entries": table.values.nnz, "seconds": seconds, "µs an entry": 1e6 * seconds / table.values.nnz, **removed}


def measure_scaling() -> pd.DataFrame:
    """Time one batch with a control for every 100 samples, in a new process on one thread."""
    rows = {}
    for sample_count in (100, 1000, 10_000, 20_000):
        row, peak_megabytes = call_in_subprocess(_time_large_run, sample_count)
        rows[sample_count] = row | {"peak MB": peak_megabytes}
    return pd.DataFrame(rows).T


def time_against_decontam() -> pd.DataFrame:
    """Time both methods on the same tables. The baseline is decontam's two scores, vectorised in NumPy."""

    def compute_decontam_scores(counts: np.ndarray, is_control: np.ndarray) -> None:
        samples = counts[~is_control]
        baselines.compute_decontam_prevalence_scores(counts[is_control], samples)
        baselines.compute_decontam_frequency_scores(samples, samples.sum(axis=1))

    rows = {}
    for sample_count in (100, 10_000):
        table, metadata = simulate_large_run(sample_count)
        is_control = metadata["is_control"][table.samples].to_numpy()
        rows[sample_count] = {
            "seconds": measure_best_time(2, decontaminate, table, metadata, "is_control", True, threads=1),
            "decontam seconds": measure_best_time(2, compute_decontam_scores, table.values.toarray(), is_control),
        }
    return pd.DataFrame(rows).T


SIMULATED = [measure_scaling, time_against_decontam]
REAL = [
    measure_accuracy,
    measure_salter_dilutions,
    measure_calibration,
    measure_cross_contamination_claims,
    measure_corpus_studies,
]
