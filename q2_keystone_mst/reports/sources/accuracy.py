"""The part of a source report that compares held-out accuracy with chance."""

from ...core.errors import format_count
from ...core.sources.evaluation.chance import ChanceTest
from ...core.sources.records import TrainingSummary
from ..page import Report


def add_accuracy(report: Report, training: TrainingSummary, has_intervals: bool) -> None:
    """Add a model's held-out accuracy to `report`, with its chance level and how the samples were held out.

    Parameters
    ----------
    report : Report
    training : TrainingSummary
        Of a model that was fitted to the user's sources.
    has_intervals : bool
        Whether the report shows intervals.
    """
    if training.top1 is None and training.held_out_sample_count:
        report.notes.append("This model is from an earlier release. Fit it again to measure its held-out accuracy.")
        return
    if training.top1 is None:
        intervals = "intervals may be too narrow" if has_intervals else "there are no intervals"
        report.notes.append(f"No source sample could be held out, so accuracy is unmeasured and {intervals}.")
        return
    if training.chance_top1 == 1:
        report.notes.append("Samples of only one source could be held out, so accuracy is unmeasured.")
        return
    label = f"of {training.held_out_sample_count or 'the'} held-out source samples called right"
    if training.chance_top1 is not None:  # formats 1 to 4 don't record it
        label += f", against {training.chance_top1:.0%} by chance"
        add_chance_test(report, ChanceTest(training.top1, training.held_out_sample_count, training.chance_top1))
    report.metrics.append((f"{training.top1:.0%}", label))
    split = "at random, so expect worse on samples from another study"
    if training.group_column:
        split = f"in whole groups of {training.group_column!r}"
    report.notes.append(f"Source samples were held out {split}. `evaluate-sources` gives a full account.")


def add_chance_test(report: Report, test: ChanceTest) -> None:
    """State in `report` that the sources can't be told apart, or that too few samples were held out to test that.

    Parameters
    ----------
    report : Report
        Left unchanged if the accuracy is significantly above chance.
    test : ChanceTest
        The held-out accuracy against the no-information rate.
    """
    if test.is_at_chance:
        report.severity = "caution"
        report.summary = (
            f"The sources can't be told apart with these samples: held-out accuracy is not significantly above chance "
            f"(p = {test.p_value:.2g}). {report.summary}"
        )
    elif not test.is_above_chance:
        report.notes.append(
            f"With {format_count(test.sample_count, 'held-out sample')} and {test.chance:.0%} right by chance, "
            "no accuracy could show that the sources differ. Add samples of the smaller sources."
        )
