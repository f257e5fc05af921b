"""The type that a pipeline's parallel tasks return. It is internal, and its content may change between releases."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from qiime2.plugin import Plugin, SemanticType

from ..core.io.model_files import (
    Arrays,
    add_key_prefix,
    check_model_files,
    read_arrays,
    read_record,
    select_key_prefix,
    write_model,
)
from .storage import ModelDirectoryFormat, register_type

KeystoneMstPart = SemanticType("KeystoneMstPart")


class KeystoneMstPartDirectoryFormat(ModelDirectoryFormat):
    """The result of one of a pipeline's parallel tasks."""


@dataclass(frozen=True)
class _Description:
    names: list[str]  # of the sets of arrays, whose keys have their index as prefix
    labels: dict[str, list[str]]


@dataclass(frozen=True)
class PartialResult:
    """Named sets of arrays, usually one for each habitat, and named lists of strings."""

    arrays: dict[str, Arrays]
    labels: dict[str, list[str]] = field(default_factory=dict)

    def save(self, directory: Path) -> None:
        """Write the result to `directory`."""
        flattened: Arrays = {}
        for index, arrays in enumerate(self.arrays.values()):
            flattened |= add_key_prefix(str(index), arrays)
        write_model(directory, _Description(list(self.arrays), self.labels), flattened)

    @classmethod
    def load(cls, directory: Path) -> PartialResult:
        """Read a result that `save` wrote."""
        description = read_record(directory / "model.json", _Description)
        flattened = read_arrays(directory)
        arrays = {name: select_key_prefix(str(index), flattened) for index, name in enumerate(description.names)}
        return cls(arrays, description.labels)


# QIIME 2 requires a list of inputs to be annotated with the view type of one element.
if TYPE_CHECKING:
    PartialResults = list[PartialResult]
else:
    PartialResults = PartialResult


def register(plugin: Plugin) -> None:
    """Register the type of partial results."""
    plugin.register_semantic_types(KeystoneMstPart)
    register_type(
        plugin,
        KeystoneMstPart,
        KeystoneMstPartDirectoryFormat,
        validate=PartialResult.load,
        validate_min=check_model_files,
        readers={PartialResult: PartialResult.load},
        writers={PartialResult: PartialResult.save},
    )
