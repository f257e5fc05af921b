"""The transformer from QIIME 2's feature tables to `Table`."""

import numpy as np
from q2_types.feature_table import BIOMV210Format
from qiime2.plugin import Plugin
from scipy import sparse

from ..core.data.tables import Table
from .storage import register_transformer


def _read_table(data: BIOMV210Format) -> Table:
    """Read the file's sample-major CSR matrix directly: loading a biom.Table would copy it several times."""
    with data.open() as file:
        samples = [name.decode() for name in file["sample/ids"][:]]
        features = [name.decode() for name in file["observation/ids"][:]]
        buffers = tuple(file[f"sample/matrix/{name}"][:] for name in ("data", "indices", "indptr"))
    shape = len(samples), len(features)
    return Table.build(
        sparse.csr_matrix(buffers, shape) if all(shape) else np.empty(shape), samples, features, copy=False
    )


def register(plugin: Plugin) -> None:
    """Register the transformer."""
    register_transformer(plugin, BIOMV210Format, Table, _read_table)
