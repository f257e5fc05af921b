"""Time and memory on the largest inputs."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.data.tables import Table, get_row_indices
from q2_keystone_mst.core.keystones.scoring.scores import Scoring, compute_removal_impacts
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.stats.randomness import create_rng

from . import datasets
from .artifacts import save_artifact, save_table
from .cohorts import simulate_gut_cohort
from .measure import call_in_subprocess, measure_command, time_call
from .random_models import create_random_predictor

_LABEL_OPTIONS = "--i-ontology ontology.qza --m-biomes-file metadata.tsv --m-biomes-column biome"


def _time_commands(options_by_action: dict[str, str], directory: str) -> pd.DataFrame:
    rows = {
        action: measure_command(f"qiime keystone-mst {action} --i-table table.qza {options}", directory)
        for action, options in options_by_action.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["seconds", "peak MB"])


def _score_rich_samples(method: str) -> float:
    predictor = create_random_predictor(8, 2000, 1500)
    if method == "cnode2":
        return time_call(compute_removal_impacts, predictor, Scoring())[0] / 8
    estimator = KeystoneEstimator(ensemble_size=0, max_taxa=2000, threads=torch.get_num_threads())
    estimator.fit(create_random_predictor(40, 2000, 1500).communities.table)
    return time_call(estimator.compute_keystoneness, predictor.communities.table)[0] / 8


def time_rich_samples() -> pd.DataFrame:
    """Time all removals in random samples of 1,200 to 1,800 modeled taxa, by default and by cNODE2 in four steps."""
    rows = {method: call_in_subprocess(_score_rich_samples, method) for method in ("default", "cnode2")}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["seconds a sample", "peak MB"])


def _save_large_cohort(directory: Path) -> None:
    values = sparse.csr_matrix(simulate_gut_cohort(create_rng(0), 130_000, 1500).to_numpy())
    save_table(directory / "table", Table.build(values, range(130_000), range(1500)))


def time_large_cohort() -> pd.DataFrame:
    """Time the default fit and its scores, as commands, on a simulated cohort of 130,000 samples by 1,500 taxa."""
    options = {
        "fit-assembly-model": "--o-assembly-model model",
        "structural-keystoneness": "--i-assembly-model model.qza --o-keystoneness scores",
    }
    with tempfile.TemporaryDirectory() as directory:
        call_in_subprocess(_save_large_cohort, Path(directory))
        return _time_commands(options, directory)


def _save_paper_sized_study(directory: Path) -> None:
    """Resample emp-2k with noise, and split each biome's lineages into variants that only it has."""
    rng = create_rng(0)
    emp = datasets.load_table("emp-2k")
    emp_taxonomy = datasets.load_taxonomy("emp-2k")[emp.features].to_numpy()
    emp_biomes = pd.factorize(datasets.load_metadata("emp-2k")["biome"][emp.samples])[0]
    sample_count = 125_823
    feature_count = 44_668
    paths = [f"root:a{i % 3}:b{i % 7 % 3}:c{i % 16 // 4}:d{i % 16 % 4 // 3}:e{i}" for i in range(64)]
    paths += [f"root:a0:b0:c0:d0:f{i}" for i in range(133 - len(Ontology(paths)))]
    leaves = rng.integers(len(paths), size=sample_count)
    rows_by_biome = [np.flatnonzero(emp_biomes == biome) for biome in range(17)]
    resampled = emp.values[[rng.choice(rows_by_biome[leaf % 17]) for leaf in leaves]]
    variants = leaves[get_row_indices(resampled)] // 17 * 2 + rng.integers(2, size=resampled.nnz)
    columns = (resampled.indices + variants * len(emp.features)) % feature_count
    counts = np.ceil(resampled.data * rng.lognormal(0, 0.3, resampled.nnz))
    values = sparse.csr_matrix((counts, columns, resampled.indptr), shape=(sample_count, feature_count))
    values.sum_duplicates()
    sample_ids = pd.Index([f"s{index}" for index in range(sample_count)], name="sample-id")
    feature_ids = pd.Index([f"t{index}" for index in range(feature_count)], name="Feature ID")
    origins = (divmod(index, len(emp.features)) for index in range(feature_count))
    lineages = [f"{emp_taxonomy[feature]}; t__v{variant}" for variant, feature in origins]
    save_table(directory / "table", Table(values, sample_ids, feature_ids))
    save_artifact(directory / "taxonomy", "FeatureData[Taxonomy]", pd.Series(lineages, feature_ids, name="Taxon"))
    save_artifact(directory / "ontology", "BiomeOntology", Ontology(paths))
    pd.DataFrame({"biome": np.array(paths)[leaves]}, sample_ids).to_csv(directory / "metadata.tsv", sep="\t")


def time_paper_sized_study() -> pd.DataFrame:
    """Time commands at the ONN4MST paper's size: 125,823 samples, 44,668 lineages, and 133 nodes in 6 layers."""
    options = {
        "fit-source-model": f"--i-taxonomy taxonomy.qza {_LABEL_OPTIONS} --o-source-model model",
        "track-sources": "--i-taxonomy taxonomy.qza --i-source-model model.qza --o-contributions contributions",
    }
    with tempfile.TemporaryDirectory() as directory:
        call_in_subprocess(_save_paper_sized_study, Path(directory))
        return _time_commands(options, directory)


def time_wide_table() -> pd.DataFrame:
    """Time commands on emp-2k-asv: 2,000 samples by 155,002 features."""
    options = {
        "fit-assembly-model": "--o-assembly-model assembly-model",
        "structural-keystoneness": "--i-assembly-model assembly-model.qza --o-keystoneness scores",
        "fit-source-model": f"{_LABEL_OPTIONS} --o-source-model model",
        "track-sources": "--i-source-model model.qza --o-contributions contributions",
    }
    with tempfile.TemporaryDirectory() as directory:
        metadata = datasets.load_metadata("emp-2k-asv")[["biome"]]
        metadata.to_csv(Path(directory, "metadata.tsv"), sep="\t")
        save_artifact(Path(directory, "ontology"), "BiomeOntology", Ontology(metadata["biome"]))
        save_table(Path(directory, "table"), datasets.load_table("emp-2k-asv"))
        return _time_commands(options, directory)


SIMULATED = [time_rich_samples, time_large_cohort]
REAL = [time_paper_sized_study, time_wide_table]
