"""The action that compares keystoneness between groups of samples."""

import pandas as pd
import qiime2
from q2_types.feature_data import FeatureData
from qiime2.plugin import Categorical, MetadataColumn, Plugin, Str
from threadpoolctl import threadpool_limits

from ...core.data.tables import Table
from ...core.errors import format_count, format_ids
from ...core.keystones.scoring.results import Keystoneness
from ...core.notices import emit_warning
from ...types import keystones as types
from ..arguments import (
    COVARIATE_METADATA,
    AnyColumn,
    create_int_range,
    declare_outputs,
    declare_signature,
    override_description,
)
from ..citations import DKI
from ..examples import create_example, init_health_column
from ..views import column_to_series, metadata_to_frame


def compare_keystones(
    keystoneness: Keystoneness,
    column: qiime2.CategoricalMetadataColumn,
    groups: qiime2.MetadataColumn | None = None,
    reference: str | None = None,
    permutations: int = 9999,
    seed: int = 0,
    metadata: qiime2.Metadata | None = None,
    covariates: list[str] | None = None,
    table: Table = None,
) -> pd.DataFrame:
    """Test each taxon for a difference in effects and in prevalence between groups."""
    from ...core.keystones.inference import comparison

    design = comparison.ComparisonDesign.from_metadata(
        keystoneness, column_to_series(column), column_to_series(groups), metadata_to_frame(metadata), covariates
    )
    if len(excluded := design.excluded_samples):
        emit_warning(
            "Left out for a missing group, subject or covariate: "
            f"{format_count(excluded, 'sample')}, {format_ids(excluded)}."
        )
    with threadpool_limits(1):
        return comparison.compare_keystones(keystoneness, design, reference, permutations, seed, table)


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    plugin.methods.register_function(
        **declare_signature(
            compare_keystones,
            table=override_description(
                "table",
                "The table that was scored. Without it, the scored taxa's abundances are read from `keystoneness`.",
            ),
            column=(MetadataColumn[Categorical], "The groups to compare, such as cases and controls."),
            groups=(AnyColumn, "Each sample's subject. Give it whenever a subject has more than one sample."),
            reference=(
                Str,
                "The value of `column` that the others are compared with. By default the first in the alphabet.",
            ),
            permutations=(
                create_int_range(99, 10**6),
                "The minimum number of permutations, in the test of prevalence. A taxon that stands out gets more.",
            ),
            metadata=COVARIATE_METADATA,
        ),
        **declare_outputs(
            comparison=(FeatureData[types.KeystoneComparison], "Each taxon's difference, effect size and q-value.")
        ),
        name="Compare keystoneness between groups of samples",
        description=(
            "Tests whether each taxon's effects on the others differ between groups. Prevalence is "
            "tested apart from that, by permuting labels among subjects. Taxa found in one group only are listed as "
            "such. Samples with no value for the column, the subject or a covariate are left out, and counted."
        ),
        citations=[DKI],
        examples=create_example("compare_keystones", "keystoneness", column=init_health_column),
    )
