"""Detection of truncated and missing files in a directory of result tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import pandas as pd

from ..errors import InputError, format_ids
from .model_files import DAMAGE_REMEDY, read_record, wrap_parse_errors, write_record
from .tsv import read_tsv_column, read_tsv_header

MANIFEST_NAME = "manifest.json"
_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class _Manifest:
    line_counts: dict[str, int]  # by file name


@dataclass(frozen=True)
class Column:
    """A column of a result table, optionally restricted to the rows that match `row_filter`."""

    file_name: str
    name: str
    row_filter: tuple[str, str] | None = None  # column name and required value

    def read_values(self, directory: Path) -> pd.Series | None:
        """Read the column as text, or return None if the file or the column is absent."""
        path = directory / self.file_name
        required = {self.name, *(self.row_filter or ())[:1]}
        if not path.exists() or not required <= set(read_tsv_header(path)):
            return None
        values = read_tsv_column(path, self.name)
        if self.row_filter is None:
            return values
        filter_column, filter_value = self.row_filter
        return values[read_tsv_column(path, filter_column) == filter_value]


@dataclass(frozen=True)
class ForeignKey:
    """Constraint: every value of `source` occurs in `target`."""

    source: Column
    target: Column

    def check(self, directory: Path) -> None:
        """Raise InputError if the files in `directory` violate the constraint."""
        source = self.source.read_values(directory)
        target = self.target.read_values(directory)
        if source is not None and target is not None and len(missing := source[~source.isin(target)].unique()):
            raise InputError(
                f"{self.target.file_name} is truncated: column {self.target.name!r} lacks {format_ids(missing)}, "
                f"which {self.source.file_name} lists. {DAMAGE_REMEDY}"
            )


@dataclass(frozen=True)
class RowCount:
    """Constraint: `counts` sums to the number of rows in `counted`."""

    counts: Column
    counted: Column

    def check(self, directory: Path) -> None:
        """Raise InputError if the files in `directory` violate the constraint."""
        counts = self.counts.read_values(directory)
        rows = self.counted.read_values(directory)
        if counts is None or rows is None:
            return
        with wrap_parse_errors(self.counts.file_name):
            expected_count = counts.astype(float).sum()
        if expected_count != len(rows):
            truncated = self.counted if len(rows) < expected_count else self.counts
            raise InputError(
                f"{truncated.file_name} is truncated: {self.counted.file_name} has {len(rows):,} rows, but column "
                f"{self.counts.name!r} of {self.counts.file_name} sums to {expected_count:,.0f}. {DAMAGE_REMEDY}"
            )


@dataclass(frozen=True)
class FileGroup:
    """Constraint: either all of `file_names` exist, or none does."""

    file_names: tuple[str, ...]

    def check(self, directory: Path) -> None:
        """Raise InputError if the files in `directory` violate the constraint."""
        present = [name for name in self.file_names if (directory / name).exists()]
        if present and (missing := [name for name in self.file_names if name not in present]):
            raise InputError(
                f"Missing files: {format_ids(missing)}, required with {format_ids(present)}. {DAMAGE_REMEDY}"
            )


Constraint = ForeignKey | RowCount | FileGroup


def write_manifest(directory: Path) -> None:
    """Record the name and line count of every file in a result directory.

    Every table ends with a line break, so truncation at any byte lowers its line count. Unlike a size or a checksum,
    the count is unchanged by conversion of line endings.

    Parameters
    ----------
    directory : Path
        Directory with all files of the result. `manifest.json` is written into it.
    """
    paths = sorted(path for path in directory.iterdir() if path.name != MANIFEST_NAME)
    write_record(directory / MANIFEST_NAME, _Manifest({path.name: _count_lines(path) for path in paths}))


def check_integrity(directory: Path, constraints: Iterable[Constraint] = ()) -> None:
    """Check that no file of a result directory is truncated or missing.

    Parameters
    ----------
    directory : Path
        Directory with the result's files.
    constraints : iterable of ForeignKey, RowCount or FileGroup
        Relations between the files. They are checked only if there is no manifest, as in format versions 1 to 4 and
        in directories that users create.

    Raises
    ------
    InputError
        If a file is truncated or missing.
    """
    if (directory / MANIFEST_NAME).exists():
        _check_manifest(directory)
        return
    paths = sorted(directory.glob("[!.]*"))
    for path in paths:
        if path.suffix == ".tsv":
            _check_last_line(path, require_line_break=len(paths) > 1)
    for constraint in constraints:
        constraint.check(directory)


def _count_lines(path: Path) -> int:
    """Count line breaks, once for each state of the file: QIIME 2 validates a directory on every transformation."""
    status = path.stat()
    return _scan_line_breaks(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=256)
def _scan_line_breaks(path: Path, cache_key: tuple[int, ...]) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, _BLOCK_BYTES), b""))


def _check_manifest(directory: Path) -> None:
    remedy = f"{DAMAGE_REMEDY} To import files that you edited or removed deliberately, delete {MANIFEST_NAME}."
    line_counts = read_record(directory / MANIFEST_NAME, _Manifest).line_counts
    paths = {path.name: path for path in directory.iterdir()}
    if missing := [name for name in line_counts if name not in paths]:
        raise InputError(f"Missing files: {format_ids(missing)}, listed in {MANIFEST_NAME}. {remedy}")
    for name, expected_count in line_counts.items():
        if (line_count := _count_lines(paths[name])) != expected_count:
            raise InputError(
                f"{name} is truncated or edited: it has {line_count:,} complete lines, and {MANIFEST_NAME} records "
                f"{expected_count:,}. {remedy}"
            )


def _check_last_line(path: Path, require_line_break: bool) -> None:
    """Check the final line break. A lone table may come from a text editor, so a complete last row suffices."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _BLOCK_BYTES))
        last_line = file.read().rpartition(b"\n")[2]
    if last_line and (require_line_break or last_line.count(b"\t") + 1 < len(read_tsv_header(path))):
        raise InputError(
            f"{path.name} is truncated: it ends in {last_line[-40:].decode(errors='replace')!r} with no line break. "
            f"{DAMAGE_REMEDY} If the last row is complete, add a line break after it."
        )
