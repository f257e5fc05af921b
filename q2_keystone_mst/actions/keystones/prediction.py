"""Actions that predict compositions from an assembly model."""

import biom
import qiime2
from q2_types.feature_table import FeatureTable, Frequency, PresenceAbsence, RelativeFrequency
from qiime2.plugin import List, Metadata, Plugin, Str

from ...core.data.tables import Table
from ...core.keystones.inference.records import PredictedCommunities
from ...core.keystones.models.habitats import AssemblyModel
from ...types.experiments import CompositionIntervals
from ..arguments import AbundanceTable, Argument, declare_outputs, declare_signature
from ..citations import DKI
from ..examples import bind_artifact, create_example
from ..views import create_estimator, matrix_to_biom

_PRESENCE_TABLE = (FeatureTable[Frequency | RelativeFrequency | PresenceAbsence], "The taxa present in each sample.")
_PREDICTION_PARAMETERS: dict[str, Argument] = {
    "remove": (List[Str], "IDs of features to take out of every sample first."),
    "add": (List[Str], "IDs of features to put into every sample first. The model must have learnt about them."),
    "metadata": (
        Metadata,
        "The covariates that the model was fitted with. Without it, a sample has those that it was trained with, "
        "and a new one the average.",
    ),
}


def predict_composition(
    assembly_model: AssemblyModel,
    table: Table,
    remove: list[str] | None = None,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    device: str = "auto",
    threads: int = 0,
    metadata: qiime2.Metadata | None = None,
    add: list[str] | None = None,
) -> biom.Table:
    """Predict relative abundances from presence."""
    estimator = create_estimator(assembly_model, device=device, threads=threads)
    prediction = estimator.predict_composition(
        table, metadata, add=add, remove=remove, habitats=habitats, full_output=True
    )
    return matrix_to_biom(prediction.relative_abundances, prediction.samples, prediction.features)


def predict_intervals(
    assembly_model: AssemblyModel,
    table: Table,
    training_table: Table,
    assemblages: Table = None,
    add: list[str] | None = None,
    remove: list[str] | None = None,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    metadata: qiime2.Metadata | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int = 0,
) -> PredictedCommunities:
    """Predict relative abundances with 90% prediction intervals."""
    estimator = create_estimator(assembly_model, random_state=seed, device=device, threads=threads)
    return estimator.predict_intervals(
        table,
        training_table,
        metadata,
        add=add,
        remove=remove,
        habitats=habitats,
        assemblages=assemblages,
        full_output=True,
    )


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    plugin.methods.register_function(
        **declare_signature(predict_composition, table=_PRESENCE_TABLE, **_PREDICTION_PARAMETERS),
        **declare_outputs(predicted_table=(FeatureTable[RelativeFrequency], "Predicted relative abundances.")),
        name="Predict abundances from the taxa present",
        description=(
            "Only presence is read from the table. A cohort's feature that the model never saw stays in, as a rare one "
            "that interacts with nothing. A sample that the removal would empty is left out, and named in a warning. "
            "`predict-intervals` says how far to trust each prediction."
        ),
        citations=[DKI],
        examples=create_example("predict_composition", "assembly_model", "table", remove=["taxon01"], add=["taxon02"]),
    )
    plugin.methods.register_function(
        **declare_signature(
            predict_intervals,
            table=_PRESENCE_TABLE,
            training_table=(AbundanceTable, "The table that the model was fitted to."),
            assemblages=(FeatureTable[PresenceAbsence], "The assemblages that the model was fitted with, if any."),
            **_PREDICTION_PARAMETERS,
        ),
        **declare_outputs(
            intervals=(CompositionIntervals, "Each predicted share with its interval, and which samples are far.")
        ),
        name="Predict abundances with intervals",
        description=(
            "Gives what `predict-composition` does, with a 90% interval on each share in one new sample, from the "
            "errors on assemblages that were held out. It also marks the samples that are far from any that the model "
            "was trained on, where those errors are no guide."
        ),
        citations=[DKI],
        examples=create_example(
            "predict_intervals", "assembly_model", "table", training_table=bind_artifact("training"), add=["taxon01"]
        ),
    )
