"""How often source tracking makes each of its claims on data with no signal, and on data with a signal.

tests/controls/sources runs one seed of each.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.mixtures import draw_mixture_reads, draw_mixture_weights
from q2_keystone_mst.core.sources.model import SourceModel
from q2_keystone_mst.core.sources.ontology.labels import ROOT
from q2_keystone_mst.core.sources.reference.loading import load_reference
from q2_keystone_mst.core.sources.results.attribution import Attribution
from q2_keystone_mst.core.sources.results.contributions import UNKNOWN_CAUSES
from q2_keystone_mst.core.sources.results.evaluation import Evaluation
from q2_keystone_mst.core.sources.simulation import REFERENCE_BIOMES, simulate_genera
from q2_keystone_mst.core.sources.unmixing.pairs.cohort import SIGNIFICANCE_LEVEL, compute_cohort_tests
from q2_keystone_mst.reports.sources.contributions import build_contributions_report
from q2_keystone_mst.reports.sources.evaluation import build_evaluation_report

from . import corpus
from . import source_control_data as data
from .mixtures import LAKE, get_bounds
from .pairs import get_pairing, time_pair_tracking
from .trackers import create_tracker, wrap_model

SEED_COUNT = 20
INDISTINGUISHABLE = "can't be told apart"


def _average_over_seeds(score_case: Callable[..., dict], cases: dict[str, tuple]) -> pd.DataFrame:
    """Compute the mean of `score_case(*arguments, seed)` over seeds, for each case's arguments."""
    means = {
        name: pd.DataFrame([score_case(*arguments, seed) for seed in range(SEED_COUNT)]).astype(float).mean()
        for name, arguments in cases.items()
    }
    return pd.DataFrame(means).T


def fit_first_samples(table: Table, biomes: pd.Series, sample_count: int, objective: str) -> tuple[SourceModel, Table]:
    """Fit a model to the first `sample_count` samples of `table`, and return it with the other samples."""
    is_source = np.arange(len(table)) < sample_count
    tracker = create_tracker(objective=objective).fit(table.take(is_source), biomes)
    return tracker.model_, table.take(~is_source)


def measure_accuracy_claims(model: SourceModel, sinks: Table, biomes: pd.Series) -> dict[str, float | None]:
    """Collect what the report and the calls state about `model`, given new samples and their true `biomes`."""
    tracker = wrap_model(model)
    report = build_contributions_report(tracker.predict_proportions(sinks, full_output=True), None)
    calls = tracker.predict_biomes(sinks)["biome"]
    return {
        "held-out accuracy": model.summary.top1,
        INDISTINGUISHABLE: INDISTINGUISHABLE in " ".join([report.summary, *report.notes]),
        "called": (calls != ROOT).mean(),
        "called wrongly": ((calls != ROOT) & (calls != f"{ROOT}:" + biomes[calls.index])).mean(),
    }


def track_mixtures(model: SourceModel, table: Table, biomes: pd.Series, seed: int) -> tuple[np.ndarray, ...]:
    """Track 100 mixtures of two or three samples of `table`. Return the truth and its lower and upper bounds."""
    rng = np.random.default_rng(seed)
    labels = biomes[table.samples]
    weights = draw_mixture_weights(labels.to_numpy(), 100, rng, max_source_count=3)
    result = wrap_model(model).predict_proportions(draw_mixture_reads(table, weights, 5000, rng), full_output=True)
    truth = weights @ pd.get_dummies(labels).to_numpy(float)
    return truth, *get_bounds(result, model.source_paths)


def evaluate_two_folds(table: Table, biomes: pd.Series, objective: str = "mixture") -> Evaluation:
    """Cross-validate as `evaluate-sources` does, with two folds."""
    return create_tracker(objective=objective).evaluate(table, biomes, folds=2, full_output=True)


def subtract_blanks(blanks: pd.DataFrame, samples: pd.DataFrame) -> tuple[pd.DataFrame, Attribution]:
    """Return the reads that `attribute-taxa` removes from `samples`, and its attribution."""
    tracker = create_tracker().fit(blanks, ["Blank"] * len(blanks))
    attribution, remaining = tracker.attribute_taxa(pd.concat([samples, blanks]), subtract=["Blank"], full_output=True)
    return samples - remaining.to_dataframe(dense=True).T.reindex_like(samples).fillna(0), attribution


def measure_accuracy() -> pd.DataFrame:
    """Classify 40 new samples of two simulated sources that are identical or distinct."""

    def score_case(effect: float, sample_count: int, objective: str, seed: int) -> dict:
        table, biomes = data.simulate_labelled_samples({"A": effect, "B": effect}, sample_count + 20, seed)
        model, sinks = fit_first_samples(table, biomes, 2 * sample_count, objective)
        return measure_accuracy_claims(model, sinks, biomes)

    cases = {
        f"{name}, {sample_count} samples a source, {objective}": (effect, sample_count, objective)
        for name, effect in (("identical", 0), ("distinct", 1))
        for sample_count, objective in ((30, "classification"), (30, "mixture"), (6, "classification"))
    }
    return _average_over_seeds(score_case, cases)


def measure_random_labels() -> pd.DataFrame:
    """Fit two random labels on 60 samples of one lake study, and classify 25 more."""

    def score_case(data_set: str, objective: str, seed: int) -> dict:
        rng = np.random.default_rng(seed)
        samples = corpus.load_corpus().samples
        lake_ids = samples.index[(samples["data_set"] == data_set) & (samples["biome"] == LAKE)]
        table = corpus.load_corpus().table.select_samples(pd.Index(rng.permutation(lake_ids)[:85]))
        shuffled = Table.build(table.values, rng.permutation(table.samples), table.features)
        biomes = pd.Series(np.resize(["A", "B"], len(shuffled)), shuffled.samples)
        model, sinks = fit_first_samples(shuffled, biomes, 60, objective)
        return measure_accuracy_claims(model, sinks, biomes)

    cases = [("iowa-lakes", "classification"), ("muskegon-lake", "mixture")]
    return _average_over_seeds(score_case, {", ".join(case): case for case in cases})


def measure_evaluation() -> pd.DataFrame:
    """Cross-validate two simulated sources of 20 samples in two folds. In the last row, one sample is mislabelled."""

    def score_case(effect: float, is_mislabelled: bool, seed: int) -> dict:
        table, biomes = data.simulate_labelled_samples({"A": effect, "B": effect}, 20, seed)
        biomes.iloc[0] = "B" if is_mislabelled else "A"
        evaluation = evaluate_two_folds(table, biomes)
        report = build_evaluation_report(evaluation)
        scores = evaluation.layers.iloc[-1]
        is_true_positive = (evaluation.misclassified_samples["sample-id"] == table.samples[0]) & is_mislabelled
        return {
            "top-1": scores["top1"],
            INDISTINGUISHABLE: INDISTINGUISHABLE in " ".join([report.summary, *report.notes]),
            "has a detection limit": pd.notna(scores["detection_limit"]),
            "detection limit": scores["detection_limit"],
            "flags a correct label": (~is_true_positive).any(),
            "mislabel found": is_true_positive.any() if is_mislabelled else np.nan,
        }

    return _average_over_seeds(score_case, {"identical": (0, False), "distinct": (1, False), "one mislabel": (1, True)})


def measure_intervals() -> pd.DataFrame:
    """Fit four simulated sources of 10 samples, and track 100 mixtures of two or three new samples."""

    def score_case(effect: float, seed: int) -> dict:
        table, biomes = data.simulate_labelled_samples(dict.fromkeys("ABCD", effect), 30, seed)
        model, held_out = fit_first_samples(table, biomes, 40, "mixture")
        truth, lower, upper = track_mixtures(model, held_out, biomes, seed)
        return {
            "present: covered": ((lower <= truth) & (truth <= upper))[truth > 0].mean(),
            "present: width": (upper - lower)[truth > 0].mean(),
            "absent: covered": (lower == 0)[truth == 0].mean(),
            "absent: lower bound over 1%": (lower > 0.01)[truth == 0].mean(),
        }

    return _average_over_seeds(score_case, {"identical": (0,), "distinct": (1,)})


def _simulate_shuffled_genera(seed: int) -> pd.DataFrame:
    """Simulate reference biomes with permuted taxa. The suffix keeps the IDs from naming a biome."""
    return data.shuffle_features(simulate_genera(seed=seed), seed).add_suffix("_", axis=0)


def measure_reference_calls() -> pd.DataFrame:
    """Classify 12 samples with the packaged model: of eukaryotes, of its biomes, and of those with permuted taxa."""

    def score_case(simulate: Callable[..., pd.DataFrame], seed: int) -> dict:
        calls = wrap_model(load_reference(), min_matched=0).predict_biomes(simulate(seed=seed))["biome"]
        truth = calls.index.str[:-1].map(REFERENCE_BIOMES).fillna(ROOT)
        is_correct = [f"{path}:".startswith(f"{call}:") for path, call in zip(truth, calls)]
        return {"called": (calls != ROOT).mean(), "called wrongly": 1 - np.mean(is_correct)}

    cases: dict[str, tuple] = {
        marker: (partial(data.simulate_eukaryotes, marker, 12),) for marker in data.EUKARYOTE_LINEAGES
    }
    cases["shuffled taxa"] = (_simulate_shuffled_genera,)
    cases["its own biomes"] = (simulate_genera,)
    return _average_over_seeds(score_case, cases)


def measure_unknown() -> pd.DataFrame:
    """Track sinks of 60% stool and 40% of a habitat. The sources are stool and sea, so soil and mouth are missing."""
    frames = []
    for seed in range(SEED_COUNT):
        sources, biomes, sinks = data.simulate_missing_source(seed)
        unknown = create_tracker().fit(sources, biomes).predict_proportions(sinks, full_output=True).unknown
        columns = {
            "Unknown": unknown[list(UNKNOWN_CAUSES)].sum(axis=1),
            "named": unknown["resembles"] != "",
            "named correctly": unknown["resembles"] == unknown.index.map(REFERENCE_BIOMES),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames).groupby(level=0).mean()


def measure_pairs() -> pd.DataFrame:
    """Track 24 simulated infants, each paired with another's mother or with its own."""

    def score_case(has_transfer: bool, seed: int) -> dict:
        cohort = data.simulate_paired_cohort(24, has_transfer, seed)
        _, result = time_pair_tracking(cohort.sources, cohort.sinks, cohort.biomes, cohort.pairs)
        pairing = get_pairing(result)
        cohort_p_value = compute_cohort_tests(pairing)["p_value"].item()
        return {
            f"cohorts with p ≤ {SIGNIFICANCE_LEVEL}": cohort_p_value <= SIGNIFICANCE_LEVEL,
            f"sinks with p ≤ {SIGNIFICANCE_LEVEL}": (pairing["p_value"] <= SIGNIFICANCE_LEVEL).mean(),
        }

    return _average_over_seeds(score_case, {"false pairs": (False,), "true pairs": (True,)})


def measure_subtraction() -> pd.DataFrame:
    """Subtract 3 negative controls from 12 simulated samples, with and without contaminants and cross-contamination."""

    def score_case(is_contaminated: bool, has_cross_contamination: bool, seed: int) -> dict:
        real, contaminants, controls = data.simulate_sequencing_run(has_cross_contamination, seed)
        contaminants *= is_contaminated
        removed, attribution = subtract_blanks(controls, real + contaminants)
        reported = attribution.cross_contamination
        assert reported is not None
        has_same_number = reported["source_sample"].str[-2:] == reported["from_sample"].str[-2:]
        is_true_positive = has_same_number & has_cross_contamination
        contaminants_removed = np.minimum(removed, contaminants).sum().sum()
        return {
            "real reads removed": (removed.sum().sum() - contaminants_removed) / real.sum().sum(),
            "contaminants removed": contaminants_removed / contaminants.sum().sum() if is_contaminated else np.nan,
            "has a false cross-contamination": (~is_true_positive).any(),
            "cross-contamination found": is_true_positive.sum() / len(controls) if has_cross_contamination else np.nan,
        }

    cases = {
        "clean": (False, False),
        "contaminants": (True, False),
        "cross-contamination": (False, True),
        "both": (True, True),
    }
    return _average_over_seeds(score_case, cases)


SIMULATED = [
    measure_accuracy,
    measure_evaluation,
    measure_intervals,
    measure_reference_calls,
    measure_unknown,
    measure_pairs,
    measure_subtraction,
]
REAL = [measure_random_labels]
