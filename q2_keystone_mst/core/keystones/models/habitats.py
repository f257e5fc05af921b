"""The wrapper that gives each habitat a model of its own, whatever the method. Free of torch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ...data.tables import to_string_index
from ...errors import InputError, check_ids_present, format_count, format_ids
from ...io.model_files import (
    Arrays,
    add_key_prefix,
    read_arrays,
    read_record,
    select_key_prefix,
    wrap_parse_errors,
    write_model,
)
from ..communities import Communities
from ..limits import MIN_SAMPLE_COUNT
from .model import DEFAULT_HABITAT, HabitatModel
from .storage import MIGRATIONS, AssemblyRecord, deserialize_habitat, serialize_habitat


@dataclass(frozen=True)
class AssemblyModel:
    """A model for each habitat. With no habitats there is one, named `DEFAULT_HABITAT`."""

    habitats: dict[str, HabitatModel]
    sample_habitats: dict[str, str] = field(default_factory=dict)  # of the training samples, if habitats were given
    too_small: dict[str, int] = field(default_factory=dict)  # the habitats with no model, and their sample counts

    @property
    def has_habitats(self) -> bool:
        """Whether it was fitted with habitats."""
        return DEFAULT_HABITAT not in self.habitats

    @property
    def features(self) -> pd.Index:
        """The IDs of the features of any habitat."""
        return to_string_index(sorted({name for model in self.habitats.values() for name in model.features}))

    @property
    def covariates(self) -> list[str]:
        """The names of the covariates."""
        return list(next(iter(self.habitats.values())).covariates)

    def save(self, directory: Path) -> None:
        """Write model.json and arrays.npz to `directory`."""
        records = []
        arrays: Arrays = {}
        for index, (name, model) in enumerate(self.habitats.items()):
            record, habitat_arrays = serialize_habitat(name, model)
            records.append(record)
            arrays |= add_key_prefix(str(index), habitat_arrays)
        write_model(directory, AssemblyRecord(records, self.sample_habitats, self.too_small), arrays)

    @classmethod
    def load(cls, directory: Path) -> AssemblyModel:
        """Read a model of any format version from `directory`."""
        record = read_record(directory / "model.json", AssemblyRecord, MIGRATIONS)
        if not record.habitats:
            raise InputError("The assembly model holds no fitted habitat. Fit it again.")
        arrays = read_arrays(directory)
        with wrap_parse_errors("The assembly model"):
            habitats = {
                habitat.name: deserialize_habitat(habitat, select_key_prefix(str(index), arrays))
                for index, habitat in enumerate(record.habitats)
            }
        return cls(habitats, record.sample_habitats, record.too_small)

    def summary(self) -> pd.DataFrame:
        """Return the held-out scores and the counts, with a row for each habitat."""
        fits = {name: model.fit.to_dict() for name, model in self.habitats.items()}
        return pd.DataFrame(fits).T.rename_axis("habitat")


def fit_by_habitat(
    fit: Callable[[Communities], HabitatModel], communities: Communities, habitats: pd.Series | None
) -> AssemblyModel:
    """Fit a model to the samples of each habitat that has enough.

    Parameters
    ----------
    fit : callable
        Fits one habitat.
    communities : Communities
    habitats : Series, optional
        Habitat by sample ID. By default all samples are of one habitat.
    """
    if habitats is None:
        return AssemblyModel({DEFAULT_HABITAT: fit(communities)})
    labels = communities.table.get_labels(habitats)
    sizes = pd.Series(communities.richness > 1, labels.index).groupby(labels).sum()
    if sizes.max() < MIN_SAMPLE_COUNT:
        raise InputError(
            f"No habitat has the {MIN_SAMPLE_COUNT} samples that training needs; the largest, {sizes.idxmax()!r}, "
            f"has {sizes.max()}. Use broader habitats or add samples."
        )
    names = sizes.index[sizes >= MIN_SAMPLE_COUNT]
    models = {name: fit(communities.take((labels == name).to_numpy())) for name in names}
    return AssemblyModel(models, labels.to_dict(), labels[~labels.isin(names)].value_counts().to_dict())


def iterate_habitats(
    model: AssemblyModel, communities: Communities, habitats: pd.Series | None = None
) -> Iterator[tuple[str, HabitatModel, Communities]]:
    """Yield each habitat's name, model and samples. Habitats in `model.too_small` are skipped.

    Parameters
    ----------
    model : AssemblyModel
    communities : Communities
    habitats : Series, optional
        Habitat by sample ID. By default, those that `model` recorded for its training samples.
    """
    labels = get_habitat_labels(model, communities, habitats)
    if not labels.isin(list(model.habitats)).any():
        raise InputError(
            f"The model has no rules for these samples' habitats ({format_ids(labels.unique())}), which had too few "
            f"samples. Use samples from {format_ids(model.habitats)}."
        )
    for name, habitat_model in model.habitats.items():
        is_member = (labels == name).to_numpy()
        if is_member.any():
            yield name, habitat_model, communities if is_member.all() else communities.take(is_member)


def get_habitat_labels(model: AssemblyModel, communities: Communities, habitats: pd.Series | None) -> pd.Series:
    """Return each sample's habitat, which `model` must know. The parameters are those of `iterate_habitats`."""
    if not model.has_habitats:
        return pd.Series(DEFAULT_HABITAT, index=communities.samples)
    if habitats is None:
        habitats = pd.Series(model.sample_habitats)
        remedy = "The model has rules for each habitat, so give each new sample's habitat in `habitats`."
        check_ids_present(communities.samples, habitats.index, "sample", "the model's training samples", remedy)
    labels = communities.table.get_labels(habitats)
    unknown = labels[~labels.isin([*model.habitats, *model.too_small])]
    if len(unknown):
        raise InputError(
            f"The model doesn't know the habitats {format_ids(unknown.unique())} of "
            f"{format_count(unknown, 'sample')}: {format_ids(unknown.index)}. "
            f"Use one of {format_ids(model.habitats)}, or filter those samples out."
        )
    return labels
