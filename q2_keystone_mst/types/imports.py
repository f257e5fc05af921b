"""Formats for `qiime tools import`, which convert other tools' files to a feature table or a taxonomy."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import biom
from q2_types.feature_data import TSVTaxonomyFormat
from q2_types.feature_table import BIOMV210Format
from qiime2.plugin import Plugin, model

from .. import __version__
from ..core.errors import format_ids
from ..core.io.readers.abundances import Abundances
from ..core.io.readers.formats import read_abundances, read_dki_matrix, read_sample_files
from .storage import DelimitedTextFormat, register_reader


class AbundanceTableFormat(DelimitedTextFormat):
    """A CSV or TSV table of features by samples, or a profiler's own file, such as MetaPhlAn's or Kraken's."""


class DKIMatrixFormat(DelimitedTextFormat):
    """A matrix of taxa by samples with no header and no IDs."""


class SampleOTUTablesDirectoryFormat(model.DirectoryFormat):
    """A directory with a file for each sample, as MGnify, MetaPhlAn, Kraken and Bracken write them."""

    tables = model.FileCollection(r".+", format=AbundanceTableFormat)

    @tables.set_path_maker
    def get_table_path(self, name: str) -> str:
        """Return the file name for sample `name`."""
        return f"{name}.tsv"


def _read_directory(directory: Path) -> Abundances:
    return read_sample_files([path for path in directory.rglob("[!.]*") if path.is_file()])


def _import_table(read: Callable[[Path], Abundances], path: Path) -> BIOMV210Format:
    abundances = read(path)
    values = abundances.get_table()
    if abundances.ignored_columns:
        warnings.warn(f"These columns hold no abundances: {format_ids(abundances.ignored_columns, 30)}.", stacklevel=1)
    table = biom.Table(values.to_numpy(), list(values.index), list(values.columns))
    output = BIOMV210Format()
    with output.open() as file:
        table.to_hdf5(file, f"q2-keystone-mst {__version__}")
    return output


def _import_taxonomy(read: Callable[[Path], Abundances], path: Path) -> TSVTaxonomyFormat:
    output = TSVTaxonomyFormat()
    read(path).get_taxonomy().to_csv(str(output), sep="\t")
    return output


def register(plugin: Plugin) -> None:
    """Register the import formats and their transformers."""
    readers: dict[type, Callable[[Path], Abundances]] = {
        AbundanceTableFormat: read_abundances,
        DKIMatrixFormat: read_dki_matrix,
        SampleOTUTablesDirectoryFormat: _read_directory,
    }
    plugin.register_formats(*readers)
    for source_format, read in readers.items():
        register_reader(plugin, source_format, BIOMV210Format, partial(_import_table, read))
        if source_format is not DKIMatrixFormat:
            register_reader(plugin, source_format, TSVTaxonomyFormat, partial(_import_taxonomy, read))
