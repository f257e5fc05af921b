"""Typed records of a source model's JSON file. A field's `name` is its stored key."""

from msgspec import Struct, field


class ErrorModel(Struct, frozen=True, forbid_unknown_fields=True):
    """Errors in the square roots of estimated proportions, measured on mixtures of held-out samples.

    Attributes
    ----------
    standard_deviations : list of float
        One for each source, and then one for Unknown.
    read_variance : float
        The sampling variance, relative to that of counting reads whose source is known.
    """

    standard_deviations: list[float] = field(name="spreads")
    read_variance: float


class TrainingSummary(Struct, frozen=True, forbid_unknown_fields=True):
    """The training data, options and held-out accuracy of a source model.

    Attributes
    ----------
    samples, reads : dict
        Counts by source path.
    group_column : str or None
        The metadata column whose groups were held out.
    top1 : float or None
        Top-1 accuracy among the sources, on the held-out samples.
    spelling_corrections : dict of str to str
        Paths, by the labels that matched them with a different spelling.
    inverse_temperature : float
        Recalibrates the class probabilities. It is fitted on the held-out samples.
    chance_top1 : float or None
        The largest source's fraction of the held-out samples.
    """

    samples: dict[str, int]
    reads: dict[str, float]
    seed: int = 0
    feature_selection: bool = False
    transferred: bool = False
    is_reference: bool = False
    held_out_sample_count: int = field(default=0, name="held_out_samples")
    group_column: str | None = field(default=None, name="held_out_by")
    top1: float | None = None
    spelling_corrections: dict[str, str] = field(default_factory=dict, name="respelled")
    inverse_temperature: float = 1.0
    chance_top1: float | None = None


class ModelRecord(Struct, frozen=True, omit_defaults=True):
    """The contents of model.json. Only formats 2 to 4 store `profile_samples`, the sample ID of each profile."""

    objective: str
    summary: TrainingSummary
    error_model: ErrorModel | None = field(name="errors")
    ontology: list[str]
    has_sequence_variants: bool = field(name="strains")
    named_id_count: int = field(name="named_ids")
    taxa: list[str]
    feature_ids: list[str]
    profile_samples: list[str] = []
