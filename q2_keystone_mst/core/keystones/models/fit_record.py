"""What a model records about its fit. The field names are stored keys, and columns that users see."""

from dataclasses import asdict, dataclass, field
from typing import Any

# Single precision cannot distinguish a smaller change in a composition from zero.
RESOLUTION = 2e-7


@dataclass(frozen=True, kw_only=True)
class FitSummary:
    """Held-out scores and counts. A field is None if the release that fitted the model didn't record it."""

    method: str
    chosen_from: list[str]
    shrinkage: float  # the regularization strength
    training_steps: int
    # The network whose error is reported. Where it is None, `no_interaction_error` is without the covariates.
    held_out_method: str | None = None
    held_out_samples: int
    held_out_error: float
    no_interaction_error: float
    nearest_assemblage_error: float
    p_value: float
    beats_no_interactions: bool
    held_out_by: str | None  # the column of groups
    covariates: list[str] | None = None
    seed: int | None = None
    designed: bool | None = None  # whether the inocula were given
    samples: int
    one_taxon_samples: int
    modelled_taxa: int
    rare_taxa: int
    fewest_occurrences: int
    always_present_taxa: int
    unassigned: list[str] | None = None
    confounded_taxa: list[str] | None = None  # whose presence the confounders explain, so that they get no rank
    gradients: int | None = None  # the latent factor count of a log-linear model
    clusters: Any = None  # formats 1 and 2 only
    unseen_features: int | None = None  # in the table that was scored

    @property
    def gain(self) -> float:
        """The fraction by which the held-out error is below that of the model with no interactions."""
        return 1 - self.held_out_error / self.no_interaction_error if self.no_interaction_error else 0.0

    def to_dict(self) -> dict[str, object]:
        """Return the fields that were recorded."""
        return {name: value for name, value in asdict(self).items() if value is not None or name == "held_out_by"}


@dataclass(frozen=True)
class Diagnostics:
    """The data of the charts in a model's report."""

    curves: list[tuple[str, float, int, float]] = field(default_factory=list)  # method, strength, step, error
    predicted: list[float] = field(default_factory=list)  # a subsample of held-out relative abundances
    observed: list[float] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)  # sample IDs
    strongest: list[tuple[str, str, float]] = field(default_factory=list)  # removed, responding, change
