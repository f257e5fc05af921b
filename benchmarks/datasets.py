"""Loaders for the public data sets under KEYSTONE_MST_DATA. docs/benchmarks.md gives their layout and credit."""

import os
from pathlib import Path

import biom
import pandas as pd

from q2_keystone_mst.core.data.tables import Table

DATA_ROOT = Path(os.environ["KEYSTONE_MST_DATA"]) if os.environ.get("KEYSTONE_MST_DATA") else None


def get_directory(name: str) -> Path:
    """Return the directory of a data set, or else of the corpus' data set of that name, such as whitman-soil."""
    if DATA_ROOT is None:
        raise FileNotFoundError("KEYSTONE_MST_DATA is not set. Set it to the directory of the public data sets.")
    directories = [*DATA_ROOT.glob(f"*/{name}"), *DATA_ROOT.glob(f"sources/corpus/{name}")]
    if not directories:
        raise FileNotFoundError(f"KEYSTONE_MST_DATA ({DATA_ROOT}) has no data set {name!r}.")
    return directories[0]


def load_frame(name: str, file_name: str) -> pd.DataFrame:
    """Load a data set's TSV file, indexed by its first column as strings."""
    frame = pd.read_csv(get_directory(name) / file_name, sep="\t", converters={0: str})
    return frame.set_index(frame.columns[0])


def load_table(name: str, file_stem: str = "table") -> Table:
    """Load a data set's feature table from `file_stem`.biom or `file_stem`.tsv.gz."""
    biom_path = get_directory(name) / f"{file_stem}.biom"
    if biom_path.exists():
        table = biom.load_table(str(biom_path))
        return Table.build(table.matrix_data.T, table.ids("sample"), table.ids("observation"))
    return Table.from_frame(load_frame(name, f"{file_stem}.tsv.gz").T)


def load_metadata(name: str) -> pd.DataFrame:
    """Load a data set's sample metadata, with every column of dtype object."""
    return load_frame(name, "metadata.tsv").astype(object)


def load_taxonomy(name: str) -> pd.Series:
    """Load a data set's lineages, indexed by feature ID."""
    path = next(get_directory(name).glob("taxonomy.tsv*"))
    return load_frame(name, path.name)["Taxon"]
