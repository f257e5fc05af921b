"""The optional TSV files of a result record."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from .tsv import read_tsv, write_tsv


def save_tables(record: object, file_names: Mapping[str, str], directory: Path) -> None:
    """Write a record's DataFrames, without their indexes.

    Parameters
    ----------
    record : object
    file_names : mapping of str to str
        File names by attribute of `record`. Attributes that are None are skipped.
    directory : Path
    """
    for name, file_name in file_names.items():
        if (table := getattr(record, name)) is not None:
            write_tsv(table, directory / file_name)


def load_tables(
    file_names: Mapping[str, str], text_columns: Collection[str], directory: Path
) -> dict[str, pd.DataFrame]:
    """Read the files that `save_tables` wrote.

    Parameters
    ----------
    file_names : mapping of str to str
        File names by attribute. Missing files are skipped.
    text_columns : collection of str
        All other columns must be numeric.
    directory : Path

    Returns
    -------
    dict of str to DataFrame
    """
    paths = {name: directory / file_name for name, file_name in file_names.items()}
    return {name: read_tsv(path, text_columns) for name, path in paths.items() if path.exists()}
