"""Base formats, and registration of artifact types with their validators and transformers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import qiime2
from qiime2.plugin import Plugin, ValidationError, model

from ..core.data.tables import to_string_index
from ..core.data.wide_tables import strip_stratum_suffix
from ..core.errors import InputError, check_unique_ids, format_ids
from ..core.io.integrity import MANIFEST_NAME, Constraint, check_integrity, write_manifest
from ..core.io.model_files import DAMAGE_REMEDY
from ..core.io.readers.sheet import read_text
from ..core.io.tsv import read_tsv, read_tsv_head, write_tsv

Reader = Callable[[Path], Any]
Writer = Callable[[Any, Path], None]


@contextmanager
def wrap_input_errors() -> Iterator[None]:
    """Convert InputError to QIIME 2's ValidationError."""
    try:
        yield
    except InputError as error:
        raise ValidationError(str(error)) from error


class KeystoneMstFileFormat(model.BinaryFileFormat):
    """One file of an artifact. The type's validator checks its content together with the other files."""

    def _validate_(self, level: str) -> None:
        if not self.path.stat().st_size:
            raise ValidationError(f"{self.path.name} is empty. {DAMAGE_REMEDY}")


class DelimitedTextFormat(model.BinaryFileFormat):
    """Base class of UTF-8 tables, which may be compressed. Their cells are checked when they are parsed."""

    def _validate_(self, level: str) -> None:
        if level == "max":
            with wrap_input_errors():
                read_text(self.path)


def declare_file(name: str, optional: bool = False) -> Any:
    """Declare a member of a directory format."""
    return model.File(name, format=KeystoneMstFileFormat, optional=optional)


class ModelDirectoryFormat(model.DirectoryFormat):
    """Base class of directories that `write_model` writes."""

    description = declare_file("model.json")
    arrays = declare_file("arrays.npz")


class ResultDirectoryFormat(model.DirectoryFormat):
    """Base class of directories of result tables. QIIME 2 validates it on every import, view and action input."""

    manifest = declare_file(MANIFEST_NAME, optional=True)
    constraints: tuple[Constraint, ...] = ()  # for directories without a manifest

    def _validate_(self, level: str) -> None:
        with wrap_input_errors():
            check_integrity(Path(str(self)), self.constraints)


def register_transformer(plugin: Plugin, source: type, target: type, convert: Callable[[Any], Any]) -> None:
    """Register `convert` as the transformer from `source` to `target`."""

    @plugin.register_transformer
    def transform(data: source) -> target:  # type: ignore[valid-type]
        return convert(data)


def register_reader(plugin: Plugin, source_format: type, view: type, read: Reader) -> None:
    """Register `read`, which takes the path of a file or directory in `source_format`, as a transformer to `view`."""
    register_transformer(plugin, source_format, view, lambda data: read(Path(str(data))))


def register_writer(plugin: Plugin, view: type, target_format: type, write: Writer) -> None:
    """Register `write`, which takes a `view` and an output path, as a transformer to `target_format`."""

    def convert(data: Any) -> Any:
        output = target_format()
        write(data, Path(str(output)))
        if isinstance(output, ResultDirectoryFormat):
            write_manifest(Path(str(output)))
        return output

    register_transformer(plugin, view, target_format, convert)


def register_type(
    plugin: Plugin,
    semantic_type: Any,
    directory_format: type,
    *,
    validate: Reader,
    validate_min: Reader | None = None,
    readers: Mapping[type, Reader] | None = None,
    writers: Mapping[type, Writer] | None = None,
) -> None:
    """Register an artifact class with its format, validator and transformers.

    Parameters
    ----------
    plugin : Plugin
    semantic_type : semantic type expression
    directory_format : type
        Its docstring is the description of the artifact class.
    validate : callable
        Takes the directory, and raises InputError if its content is invalid.
    validate_min : callable, optional
        A cheaper replacement for validation level "min", which QIIME 2 uses for actions' outputs. Imports use "max".
    readers, writers : mapping of type to callable, optional
        The functions that load each view type from the directory, and save it there.
    """
    plugin.register_formats(directory_format)
    for concrete_type in semantic_type:
        plugin.register_artifact_class(concrete_type, directory_format, description=directory_format.__doc__)
    for view, read in (readers or {}).items():
        register_reader(plugin, directory_format, view, read)
    for view, write in (writers or {}).items():
        register_writer(plugin, view, directory_format, write)

    @plugin.register_validator(semantic_type)
    def validate_directory(data: directory_format, level: str) -> None:  # type: ignore[valid-type]
        with wrap_input_errors():
            (validate_min if validate_min and level == "min" else validate)(Path(str(data)))


def to_metadata(frame: pd.DataFrame) -> qiime2.Metadata:
    """Convert a DataFrame indexed by ID to Metadata, with empty strings as missing values."""
    return qiime2.Metadata(frame.replace("", np.nan) if (frame.dtypes == "object").any() else frame)


@dataclass(frozen=True)
class TableSchema:
    """The main TSV file of a result type.

    Attributes
    ----------
    file_name : str
    index_column : str or None
        The column of unique IDs. A table that has one also views as Metadata.
    text_columns : sequence of str
        Columns that are read as strings. Without an `index_column`, the first is required.
    numeric_columns : sequence of str
        Required columns of numbers.
    fraction_columns : sequence of str
        Required columns of numbers from 0 to 1.
    nullable_columns : sequence of str
        The `fraction_columns` that may have missing values.
    """

    file_name: str
    index_column: str | None = None
    text_columns: Sequence[str] = ()
    numeric_columns: Sequence[str] = ()
    fraction_columns: Sequence[str] = ()
    nullable_columns: Sequence[str] = ()

    def load(self, directory: Path, read: Callable = read_tsv) -> pd.DataFrame:
        """Read the table with `read`, and check that it has the required columns."""
        frame = read(
            directory / self.file_name,
            lambda column: column == self.index_column or strip_stratum_suffix(column) in self.text_columns,
        )
        required = [self.index_column or self.text_columns[0], *self.numeric_columns, *self.fraction_columns]
        if missing := [column for column in required if column not in frame]:
            raise InputError(
                f"{self.file_name} lacks the columns {format_ids(missing)}. It has {format_ids(frame.columns)}."
            )
        return frame.set_index(self.index_column) if self.index_column else frame

    def save(self, frame: pd.DataFrame, directory: Path) -> None:
        """Write `frame`, with its index if the schema has an `index_column`."""
        if self.index_column:
            frame = frame.set_axis(to_string_index(frame.index, self.index_column)).reset_index()
        write_tsv(frame, directory / self.file_name)

    def validate(self, directory: Path, read: Callable = read_tsv) -> None:
        """Raise InputError if the rows that `read` returns violate the schema."""
        frame = self.load(directory, read)
        check_unique_ids(frame.index, f"IDs in {self.file_name}")
        for column in self.fraction_columns:
            values = frame[column].dropna() if column in self.nullable_columns else frame[column]
            if len(invalid := values.index[~values.between(0, 1 + 1e-9)]):
                raise InputError(
                    f"Column {column!r} of {self.file_name} must lie between 0 and 1. Correct {format_ids(invalid)}."
                )


def register_table_type(plugin: Plugin, semantic_type: Any, directory_format: Any, from_frame: bool = True) -> None:
    """Register an artifact class whose main file is one table, which views as a DataFrame.

    Parameters
    ----------
    plugin : Plugin
    semantic_type : semantic type expression
    directory_format : type
        Has a TableSchema as its attribute `schema`.
    from_frame : bool
        Whether a DataFrame can be imported. False for a format that requires other files.
    """
    schema = directory_format.schema
    register_type(
        plugin,
        semantic_type,
        directory_format,
        validate=schema.validate,
        validate_min=lambda directory: schema.validate(directory, read_tsv_head),
        readers={pd.DataFrame: schema.load},
        writers={pd.DataFrame: schema.save} if from_frame else None,
    )
    if schema.index_column:
        register_reader(plugin, directory_format, qiime2.Metadata, lambda path: to_metadata(schema.load(path)))
