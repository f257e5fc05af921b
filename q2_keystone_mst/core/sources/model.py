"""The fitted source model and its files. Importing this module does not import torch."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
from scipy import sparse

from ..data.tables import Table, to_string_index
from ..io.model_files import (
    Arrays,
    add_key_prefix,
    check_shapes,
    pack_matrix,
    read_arrays,
    read_versioned_json,
    select_key_prefix,
    unpack_matrix,
    wrap_parse_errors,
    write_model,
)
from .digests import SampleDigests, hash_samples
from .features.encoder import FeatureEncoder
from .features.taxon_tree import TaxonTree
from .migration import migrate_model
from .ontology.output_nodes import build_output_nodes
from .ontology.tree import Ontology
from .records import ErrorModel, ModelRecord, TrainingSummary

OBJECTIVES = ("mixture", "classification")
# Fields by their keys in arrays.npz.
_PROFILE_ARRAYS = {
    "source_of": "source_indices",
    "reads": "read_counts",
    "sample_counts": "sample_counts",
    "usual_excess": "exceedance_quantiles",
}
_PROFILE_MATRICES = {
    "shares": "relative_abundances",
    "prevalence": "prevalence",
    "private": "unseen_feature_mass",
    "ceilings": "upper_bounds",
}
_DIGEST_KEYS = ("digests.compositions", "digests.counts", "digests.source_of")


@dataclass(frozen=True)
class Profiles:
    """Source profiles in the encoder's columns. A profile pools the reads of similar samples.

    Attributes
    ----------
    relative_abundances : csr_matrix of shape (n_profiles, n_columns)
        Each read counts once in its lowest taxon's column, and once in its ID's.
    prevalence : csr_matrix of shape (n_profiles, n_columns)
        The fraction of the pool's samples with reads in the column.
    source_indices, read_counts : ndarray of shape (n_profiles,)
    sample_counts : ndarray of shape (n_profiles,)
        1 in the reference model, and in a model of format 1 to 4.
    unseen_feature_mass : csr_matrix of shape (n_profiles, n_columns)
        By taxon, the part of `centroids` in IDs that occur in only one sample: a Good-Turing estimate.
    upper_bounds : csr_matrix of shape (n_sources, n_columns)
        The largest plausible relative abundance of each clade and ID.
    exceedance_quantiles : ndarray of shape (2, 2, n_sources)
        Abundance above `upper_bounds` in a source's held-out samples. Axis 0 is matching by lineage and by ID, and
        axis 1 is the median and the upper quantile.
    sample_ids : list of str
        Each profile's sample ID, or "" for a pool. Loaded from formats 2 to 4 only, and never saved.
    """

    relative_abundances: sparse.csr_matrix
    prevalence: sparse.csr_matrix
    source_indices: np.ndarray
    sample_counts: np.ndarray
    read_counts: np.ndarray
    unseen_feature_mass: sparse.csr_matrix
    upper_bounds: sparse.csr_matrix
    exceedance_quantiles: np.ndarray
    sample_ids: list[str] = field(default_factory=list)

    @property
    def centroids(self) -> sparse.csr_matrix:
        """The squared mean of the samples' square roots, assuming equal reads in the samples that have any.

        Unmixing fits square roots, and the square root of `relative_abundances` overstates a feature of low prevalence.
        """
        return self.relative_abundances.multiply(self.prevalence).tocsr()


@dataclass(frozen=True)
class SourceModel:
    """A classifier and source profiles over an ontology.

    Attributes
    ----------
    objective : {"mixture", "classification"}
    sources : ndarray of shape (n_sources,)
        The ontology nodes that label training samples.
    input_columns : ndarray of shape (n_inputs,)
        The encoder's columns that are inputs of the network.
    network : dict of str to ndarray
        The weights of an `OntologyNetwork`.
    representative_indices : ndarray of shape (n_sources,)
        The first source of each source's indistinguishable group, which may be itself.
    error_model : ErrorModel or None
        None for class scores, or if no sample could be held out.
    """

    ontology: Ontology
    objective: str
    encoder: FeatureEncoder
    sources: np.ndarray
    input_columns: np.ndarray
    network: Arrays
    profiles: Profiles
    representative_indices: np.ndarray
    error_model: ErrorModel | None
    summary: TrainingSummary
    digests: SampleDigests = SampleDigests()

    @property
    def source_paths(self) -> list[str]:
        """The ontology path of each source."""
        return list(self.ontology.paths[self.sources])

    @property
    def indistinguishable_groups(self) -> list[list[str]]:
        """The paths of each group of two or more indistinguishable sources."""
        return group_source_paths(self.ontology, self.sources, self.representative_indices)

    def aggregate_to_nodes(self, proportions: np.ndarray) -> np.ndarray:
        """Sum source proportions over each node's descendants.

        Parameters
        ----------
        proportions : ndarray of shape (n_samples, n_sources)

        Returns
        -------
        ndarray of shape (n_samples, n_nodes)
            The root's column is 1, because it includes Unknown.
        """
        node_proportions = proportions @ self.ontology.ancestry[self.sources].astype(proportions.dtype)
        node_proportions[:, 0] = 1
        return node_proportions

    def find_training_samples(self, table: Table) -> np.ndarray:
        """Find the samples that have the relative abundances of a training sample.

        Parameters
        ----------
        table : Table
            Samples with any IDs, in any units.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            All false for a model that was saved without digests, such as the reference model.
        """
        return np.isin(hash_samples(table)[0], self.digests.compositions)

    def save(self, directory: Path) -> None:
        """Write model.json and arrays.npz to an existing `directory`."""
        encoder = self.encoder
        record = ModelRecord(
            self.objective,
            self.summary,
            self.error_model,
            list(self.ontology.paths),
            encoder.has_sequence_variants,
            encoder.named_id_count,
            list(encoder.taxa.names),
            list(encoder.features),
        )
        arrays = {
            "sources": self.sources,
            "inputs": self.input_columns,
            "alike": self.representative_indices,
            "parents": encoder.taxa.parents,
            "feature_taxa": encoder.feature_taxa,
            "feature_columns": encoder.feature_columns,
            **add_key_prefix("network", self.network),
            **{key: getattr(self.profiles, name) for key, name in _PROFILE_ARRAYS.items()},
            **dict(zip(_DIGEST_KEYS, self.digests)),
        }
        for key, name in _PROFILE_MATRICES.items():
            arrays |= pack_matrix(key, getattr(self.profiles, name))
        write_model(directory, record, arrays)

    @classmethod
    def load(cls, directory: Path) -> SourceModel:
        """Read and validate a model of any format version from `directory`."""
        version, content = read_versioned_json(directory / "model.json")
        with wrap_parse_errors("The source model"):
            content, arrays = migrate_model(version, content, read_arrays(directory))
            record = msgspec.convert(content, ModelRecord)
            if record.objective not in OBJECTIVES:
                raise ValueError(f"{record.objective!r} is no objective")
            ontology = Ontology(record.ontology)
            encoder = FeatureEncoder(
                TaxonTree(to_string_index(record.taxa), arrays["parents"]),
                to_string_index(record.feature_ids),
                arrays["feature_taxa"],
                arrays["feature_columns"],
                record.named_id_count,
                record.has_sequence_variants,
            )
            _check_arrays(arrays, ontology, encoder)
            profile_fields = {name: arrays[key] for key, name in _PROFILE_ARRAYS.items()}
            for key, name in _PROFILE_MATRICES.items():
                row_count = len(arrays["sources" if name == "upper_bounds" else "source_of"])
                profile_fields[name] = unpack_matrix(key, arrays, (row_count, encoder.column_count))
            return cls(
                ontology,
                record.objective,
                encoder,
                arrays["sources"],
                arrays["inputs"],
                select_key_prefix("network", arrays),
                Profiles(sample_ids=record.profile_samples, **profile_fields),
                arrays["alike"],
                record.error_model,
                record.summary,
                SampleDigests(*(arrays[key] for key in _DIGEST_KEYS)),
            )


def group_source_paths(ontology: Ontology, sources: np.ndarray, representative_indices: np.ndarray) -> list[list[str]]:
    """List the paths of each group of two or more indistinguishable sources.

    Parameters
    ----------
    ontology : Ontology
    sources, representative_indices : ndarray of shape (n_sources,)
        As in `SourceModel`.

    Returns
    -------
    list of list of str
    """
    return [list(paths) for paths in ontology.paths[sources].groupby(representative_indices).values() if len(paths) > 1]


def _check_arrays(arrays: Arrays, ontology: Ontology, encoder: FeatureEncoder) -> None:
    """Check that the shapes and index ranges of the stored `arrays` agree with model.json."""
    source_count = len(arrays["sources"])
    taxon_count = len(encoder.taxa)
    shapes = {"alike": (source_count,), "usual_excess": (2, 2, source_count), "parents": (taxon_count,)}
    check_shapes(arrays, shapes | dict.fromkeys(("feature_taxa", "feature_columns"), (len(encoder.features),)))
    check_shapes(arrays, dict.fromkeys(("reads", "sample_counts"), arrays["source_of"].shape))
    check_shapes(arrays, dict.fromkeys(_DIGEST_KEYS, arrays["digests.compositions"].shape))
    ranges = {"sources": (0, len(ontology)), "inputs": (0, encoder.column_count), "sample_counts": (1, np.inf)}
    for key, (start, stop) in (ranges | dict.fromkeys(("source_of", "alike"), (0, source_count))).items():
        if arrays[key].min() < start or arrays[key].max() >= stop:
            raise ValueError(f"array {key!r} is out of range")
    if (arrays["parents"] >= np.arange(taxon_count)).any() or (arrays["feature_taxa"] >= taxon_count).any():
        raise ValueError("its taxa don't form a tree")
    layer_count = max(1, len(select_key_prefix("network", arrays)) // 2)
    layers = [f"network.layers.{index}" for index in range(layer_count)]
    widths = [len(arrays["inputs"]), *(len(arrays[f"{layer}.bias"]) for layer in layers[:-1])]
    widths.append(len(build_output_nodes(ontology, arrays["sources"])[0]))
    for layer, fan_in, fan_out in zip(layers, widths, widths[1:]):
        check_shapes(arrays, {f"{layer}.weight": (fan_out, fan_in), f"{layer}.bias": (fan_out,)})
