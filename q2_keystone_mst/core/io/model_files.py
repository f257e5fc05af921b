"""Versioned JSON records, and model directories of model.json and arrays.npz. Nothing is pickled."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from scipy import sparse

from ..errors import InputError

FORMAT_VERSION = 5
DAMAGE_REMEDY = "Use an intact copy of the artifact, or run the action again."
Arrays = dict[str, np.ndarray]
Json = dict[str, Any]  # a decoded JSON object
Migrations = Mapping[int, Callable[[Json], Json]]  # the function under key N converts version N to N + 1
_Value = TypeVar("_Value")
_CSR_ATTRIBUTES = ("data", "indices", "indptr")
_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, EOFError)
_DECODE_ERRORS = (zipfile.BadZipFile, zlib.error, msgspec.DecodeError)


def write_record(path: Path, record: Any) -> None:
    """Write a record as a JSON object, with the current format version.

    Parameters
    ----------
    path : Path
    record : dataclass, msgspec.Struct or dict
        May contain nested records, NumPy scalars and arrays, and pandas indexes. NaN and infinity raise ValueError.
    """
    content = msgspec.to_builtins(record, enc_hook=lambda value: value.tolist())
    # msgspec's encoder would silently write NaN as null.
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, ensure_ascii=False, allow_nan=False)
    path.write_text(text, encoding="utf-8")


def read_record(path: Path, record_type: type[_Value], migrations: Migrations | None = None) -> _Value:
    """Read a record, migrate it from its stored format version, and validate its field types.

    Parameters
    ----------
    path : Path
        A file that `write_record` wrote.
    record_type : type
        A dataclass or msgspec.Struct. Stored keys that are not its fields are ignored.
    migrations : mapping of int to callable, optional
        The function under key N converts the content of version N to version N + 1. They are applied in order, from
        the stored version. A version that did not change the record needs no entry.

    Returns
    -------
    record_type

    Raises
    ------
    InputError
        If the file is damaged, does not match `record_type`, or has a newer format version.
    """
    stored_version, content = read_versioned_json(path)
    with wrap_parse_errors(path.name):
        for version, migrate in sorted((migrations or {}).items()):
            if version >= stored_version:
                content = migrate(content)
        return msgspec.convert(content, record_type)


def read_versioned_json(path: Path) -> tuple[int, Json]:
    """Read a file that `write_record` wrote, without migrating it.

    Parameters
    ----------
    path : Path

    Returns
    -------
    version : int
        The stored format version, which selects the migrations.
    content : dict
        The other keys.
    """
    with wrap_parse_errors(path.name):
        content = msgspec.json.decode(path.read_bytes())
        version = content.pop("format_version")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path.name} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade q2-keystone-mst."
            )
    return version, content


def write_model(directory: Path, record: Any, arrays: Mapping[str, Any]) -> None:
    """Write a model's files.

    Parameters
    ----------
    directory : Path
        An existing directory.
    record : dataclass, msgspec.Struct or dict
        The content of model.json.
    arrays : mapping of str to ndarray
        The content of arrays.npz, which must be finite numbers.
    """
    _check_finite(arrays)
    write_record(directory / "model.json", record)
    np.savez(directory / "arrays.npz", **arrays)


def read_arrays(directory: Path) -> Arrays:
    """Read a model's arrays, which must hold finite numbers.

    Parameters
    ----------
    directory : Path
        The directory that `write_model` wrote to.

    Returns
    -------
    dict of str to ndarray
        The content of arrays.npz.
    """
    with wrap_parse_errors("arrays.npz"), (directory / "arrays.npz").open("rb") as file, np.load(file) as stored:
        arrays = {name: stored[name] for name in stored.files}
    _check_finite(arrays)
    return arrays


def _check_finite(arrays: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        if np.asarray(array).dtype.kind not in "fiub" or not np.isfinite(np.asarray(array)).all():
            raise InputError(f"Array {name!r} in arrays.npz has values that are not finite numbers. {DAMAGE_REMEDY}")


def check_model_files(directory: Path) -> None:
    """Raise InputError if a model's files are truncated or have a newer format version. No array is read."""
    read_versioned_json(directory / "model.json")
    with wrap_parse_errors("arrays.npz"):
        zipfile.ZipFile(directory / "arrays.npz").close()


def check_shapes(arrays: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Raise InputError unless `arrays` has an array of the expected shape for each key of `shapes`."""
    for name, expected in shapes.items():
        actual = arrays[name].shape if name in arrays else "missing"
        if actual != expected:
            raise InputError(
                f"Array {name!r} should have shape {expected} to match model.json, but is {actual}. {DAMAGE_REMEDY}"
            )


def add_key_prefix(prefix: str, arrays: Mapping[str, _Value]) -> dict[str, _Value]:
    """Return `arrays` with each key changed to `prefix.key`."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def select_key_prefix(prefix: str, arrays: Mapping[str, _Value]) -> dict[str, _Value]:
    """Invert `add_key_prefix`, omitting the keys that lack the prefix."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(prefix + ".")}


def pack_matrix(name: str, matrix: sparse.csr_matrix) -> Arrays:
    """Return the three arrays of a CSR matrix, under keys with the prefix `name`."""
    return {f"{name}.{attribute}": getattr(matrix, attribute) for attribute in _CSR_ATTRIBUTES}


def unpack_matrix(name: str, arrays: Arrays, shape: tuple[int, int]) -> sparse.csr_matrix:
    """Invert `pack_matrix`, and raise ValueError if the arrays are not a valid CSR matrix of `shape`."""
    matrix = sparse.csr_matrix(tuple(arrays[f"{name}.{attribute}"] for attribute in _CSR_ATTRIBUTES), shape=shape)
    matrix.check_format()
    return matrix


@contextmanager
def wrap_parse_errors(name: str) -> Iterator[None]:
    """Convert the exceptions that parsing a damaged file raises to an InputError that names it."""
    try:
        yield
    except InputError:
        raise
    except (*_PARSE_ERRORS, *_DECODE_ERRORS) as error:
        raise InputError(
            f"{name} is truncated, damaged or in another format ({type(error).__name__}: {error}). {DAMAGE_REMEDY}"
        ) from error
