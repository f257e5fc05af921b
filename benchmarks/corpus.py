"""The corpus of labelled studies that the reference model is trained on."""

import tempfile
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import biom
import numpy as np
import pandas as pd
from scipy import sparse

from q2_keystone_mst.core.data.tables import Table, build_alignment_matrix
from q2_keystone_mst.core.sources.config import DEFAULT_CONFIG, SourceConfig
from q2_keystone_mst.core.sources.reference.training import Corpus, train_reference

from . import datasets

_TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()


@cache
def load_index() -> pd.DataFrame:
    """Load each data set's taxonomy, credit and licence."""
    return datasets.load_frame("corpus", "INDEX.tsv")


@cache
def load_corpus() -> Corpus:
    """Join all data sets into one table whose feature IDs are lineages."""
    tables = []
    frames = []
    for name, taxonomy in load_index()["taxonomy"].items():
        table = biom.load_table(str(datasets.get_directory("corpus") / name / "table.biom"))
        metadata = datasets.load_frame("corpus", f"{name}/metadata.tsv").astype({"study": str})
        counts = table.matrix_data.T.tocsr()
        lineages = pd.Index(table.ids("observation"))
        if "MGnify" in taxonomy:
            # MGnify changed from Greengenes to SILVA, and the lineage prefixes show which one a sample has.
            is_greengenes = counts @ lineages.str.contains(r"^(?:Root;)?k__") > counts.sum(axis=1).A1 / 2
        else:
            is_greengenes = taxonomy.split()[0] in ("Greengenes", "Greengenes;", "Greengenes-style")
        database = np.where(is_greengenes, "Greengenes", "other")
        # MGnify's read assignment is as strong a batch effect as the database is.
        pipeline = np.char.add(database, " by MGnify" if "MGnify" in taxonomy else "")
        tables.append((counts, lineages))
        frames.append(metadata.loc[table.ids("sample")].assign(data_set=name, database=database, pipeline=pipeline))
    features = pd.Index(sorted({lineage for _, lineages in tables for lineage in lineages}))
    values = sparse.vstack([counts @ build_alignment_matrix(lineages, features) for counts, lineages in tables])
    samples = pd.concat(frames)
    joined = Table.build(values, samples.index, features)
    return Corpus(joined, samples.loc[joined.samples, ["biome", "study", "database", "pipeline", "data_set"]])


def get_tuning_mask() -> np.ndarray:
    """Mark the samples of the half of the studies on which the configuration was chosen."""
    study_hashes = load_corpus().samples["study"].map(lambda study: zlib.crc32(study.encode()))
    return study_hashes.to_numpy() % 2 == 0


def get_studies(*data_sets: str) -> frozenset[str]:
    """Return the names of the studies in these data sets."""
    samples = load_corpus().samples
    return frozenset(samples["study"][samples["data_set"].isin(data_sets)])


@cache
def build_config_without(studies: frozenset[str]) -> SourceConfig:
    """Build the default configuration, with a reference model that is trained without `studies`."""
    corpus = load_corpus()
    directory = Path(tempfile.mkdtemp(dir=_TEMPORARY_DIRECTORY.name))
    train_reference(corpus.take(~corpus.samples["study"].isin(studies).to_numpy())).save(directory)
    return replace(DEFAULT_CONFIG, reference_directory=directory)
