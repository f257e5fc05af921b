"""The methods paragraph of the source reports, from the settings that their inputs record."""

from ...core.errors import format_count
from ...core.sources.results.contributions import Contributions
from ...core.sources.results.evaluation import EvaluationSummary

_NETWORK = "an ontology-aware neural network adapted from ONN4MST (Zha et al. 2022)"
_UNMIXING = "expectation-maximisation (Dempster et al. 1977) on square-root abundances"
_REFERENCE = "Where features had lineages, reference profiles of other biomes stood for unknown sources."


def describe_source_methods(contributions: Contributions) -> list[str]:
    """Return sentences on how `contributions` were estimated, or none if they record no model."""
    training = contributions.summary.training
    if training is None:
        return []
    if contributions.pairing is not None:
        return [
            f"The reads of {format_count(contributions.proportions, 'sink')} were matched by feature ID, and divided "
            f"among each one's own sources and any shared ones by {_UNMIXING}.",
            f"Each own source was ranked among other pairs' in its place (seed {training.seed}), and the cohort was "
            "tested by Wilcoxon's signed-rank test.",
        ]
    sample_noun = "reference sample" if training.is_reference else "source sample"
    text = f"Sources of {format_count(contributions.proportions, 'sample')} were tracked with {_NETWORK}, trained"
    text += " after feature selection" if training.feature_selection else ""
    text += " from a pretrained model" if training.transferred else ""
    text += f" on {format_count(sum(training.samples.values()), sample_noun)}"
    sentences = [f"{text} from {format_count(training.samples, 'biome')} (seed {training.seed})."]
    if contributions.summary.objective != "mixture":
        return [*sentences, "The values are its class probabilities."]
    if contributions.unknown is None:  # format 1 used another unmixing method
        return sentences
    sentences.append(f"Each sample's reads were divided among the sources by {_UNMIXING}.")
    if not training.is_reference:
        sentences.append(_REFERENCE)
    if contributions.lower is not None:
        sentences.append(
            "90% intervals were calibrated on mixtures of held-out source samples, and widened for any unlike those."
        )
    return sentences


def describe_evaluation_methods(summary: EvaluationSummary, sample_count: int) -> list[str]:
    """Return sentences on how source tracking was evaluated on `sample_count` held-out samples."""
    unmixing = f"Shares were estimated by {_UNMIXING}. {_REFERENCE}"
    samples = format_count(sample_count, "sample")
    return [
        f"Source tracking with {_NETWORK} was evaluated for {samples}, on {summary.folds}.",
        unmixing if summary.objective == "mixture" else "It gave class scores.",
    ]
