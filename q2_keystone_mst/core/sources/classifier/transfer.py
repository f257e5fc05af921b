"""Transfer learning from a pretrained source model."""

import numpy as np
import pandas as pd

from ...errors import InputError, format_ids
from ...io.model_files import Arrays
from ..features.encoder import FeatureEncoder
from ..features.taxon_tree import MISSING_INDEX
from ..model import SourceModel

_MIN_SHARED_FRACTION = 0.05


def transfer_input_layer(pretrained: SourceModel, encoder: FeatureEncoder, input_columns: np.ndarray) -> Arrays:
    """Copy a pretrained network's input weights to the new inputs with the same taxon or feature ID.

    Parameters
    ----------
    pretrained : SourceModel
    encoder : FeatureEncoder
        The new model's encoder.
    input_columns : ndarray of shape (n_inputs,)
        Its columns that are network inputs.

    Returns
    -------
    dict of str to ndarray
        The first layer's weight, of shape (n_hidden, n_inputs), and its bias. Unmatched inputs have zero weights.
    """
    old_columns = np.full(encoder.column_count, MISSING_INDEX)
    old_columns[: len(encoder.taxa)] = pretrained.encoder.taxa.match_taxa(encoder.taxa)
    if not len(encoder.taxa) or not len(pretrained.encoder.taxa):  # without lineages, only IDs can match
        has_column = encoder.feature_columns >= 0
        matching = pretrained.encoder.match(encoder.features[has_column], None)
        old_columns[encoder.feature_columns[has_column]] = matching.id_columns
    indices = pd.Index(pretrained.input_columns).get_indexer(old_columns[input_columns])
    if (indices >= 0).mean() < _MIN_SHARED_FRACTION:
        raise InputError(
            "The table shares almost no taxa with the model, so there is nothing to transfer. It has features such as "
            f"{format_ids(encoder.features, 3)}, and the model {pretrained.encoder.format_examples()}. "
            "Give its `taxonomy`, or use `fit-source-model`."
        )
    weight = pretrained.network["layers.0.weight"][:, indices] * (indices >= 0)
    return {"layers.0.weight": weight, "layers.0.bias": pretrained.network["layers.0.bias"]}
