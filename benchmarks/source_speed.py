"""Source tracking's speed. Each baseline runs in the same run, with the same thread count."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import qiime2
import torch

from q2_keystone_mst import SourceTracker
from q2_keystone_mst.core.data.tables import build_alignment_matrix, sum_columns
from q2_keystone_mst.core.sources.features.encoder import FeatureEncoder

from . import baselines, datasets, mixtures, paper_models
from .artifacts import save_artifact, save_table
from .measure import call_in_subprocess, compare_times, measure_best_time, measure_command, time_call
from .sources import Study, compute_top1_accuracy, load_study


def _split_human_sites() -> tuple[Study, np.ndarray, np.ndarray]:
    """Return the study, the mask of its test samples, and each sample's node in the ontology."""
    study = load_study("human-sites")
    is_test = (study.metadata["random_fold"] == 0).to_numpy()
    return study, is_test, study.ontology.find_nodes(study.metadata["biome"])


def _fit_human_sites() -> tuple[float, float]:
    """Return the seconds of the fit, and the top-1 accuracy at layer 5."""
    study, is_test, nodes = _split_human_sites()
    tracker = SourceTracker(threads=torch.get_num_threads())
    training = study.table.take(~is_test)
    seconds, _ = time_call(tracker.fit, training, study.metadata["biome"], study.taxonomy, ontology=study.ontology)
    proportions = tracker.predict_proportions(study.table.take(is_test), full_output=True).proportions
    return seconds, compute_top1_accuracy(5, study.ontology, proportions.to_numpy(), nodes[is_test])


def _build_onn_inputs(study: Study) -> torch.Tensor:
    """Return the paper's Matrix for its smaller network: the 1,462 most abundant lineages by 7 ranks."""
    abundances = study.table.relative_abundances.astype(np.float32)
    encoder = FeatureEncoder.fit(study.table, study.taxonomy, np.zeros(len(study.table), int))
    lineages = encoder.training_matching.taxa[np.argsort(-sum_columns(abundances))[:1462]]
    paths = [[encoder.taxa.nodes[name] for name in encoder.taxa.path(node)] or [0] for node in lineages]
    columns = np.ravel([(path + path[-1:] * 7)[:7] for path in paths])
    return torch.tensor((abundances @ encoder.build_clade_matrix(encoder.training_matching))[:, columns].toarray())


def time_onn_fit() -> pd.DataFrame:
    """Fit on human-sites, against the paper's network trained to the same top-1 at layer 5, or 12 times as long."""
    study, is_test, nodes = _split_human_sites()
    (seconds, accuracy), peak = call_in_subprocess(_fit_human_sites)
    inputs = _build_onn_inputs(study)
    labels = torch.tensor(study.ontology.ancestry[nodes[~is_test], 1:]).float()
    torch.manual_seed(0)
    baseline = paper_models.Onn(inputs.shape[1], np.bincount(study.ontology.layers)[2:].tolist())
    baseline_seconds = 0.0
    baseline_accuracy = 0.0
    while baseline_accuracy < accuracy and baseline_seconds < 12 * seconds:
        baseline_seconds += paper_models.train_onn(baseline, inputs[~is_test], labels, seconds / 2)
        with torch.no_grad():
            scores = np.pad(baseline(inputs[is_test]).sigmoid().numpy(), ((0, 0), (1, 0)))
        baseline_accuracy = compute_top1_accuracy(5, study.ontology, scores, nodes[is_test])
    weight_count = sum(parameter.numel() for parameter in baseline.parameters())
    row = compare_times(seconds, baseline_seconds, peak, f"top-1 {accuracy:.3f} against {baseline_accuracy:.3f}")
    return pd.DataFrame({f"{weight_count / 1e6:.1f} million weights": row}).T


def time_commands() -> pd.DataFrame:
    """Time human-sites through `qiime` against q2-sample-classifier, less start-up. Top-1 is at layers 4, 5 and 6."""
    study, is_test, nodes = _split_human_sites()
    jobs = f"--p-n-jobs {torch.get_num_threads()}"
    commands = {
        "fit": (
            "keystone-mst fit-source-model --i-table training.qza --i-ontology ontology.qza --i-taxonomy taxonomy.qza "
            "--m-biomes-file metadata.tsv --m-biomes-column biome --o-source-model model",
            "sample-classifier fit-classifier --i-table training.qza --m-metadata-file metadata.tsv "
            f"--m-metadata-column biome --p-random-state 0 {jobs} --output-dir forest",
        ),
        "track 15,576": (
            "keystone-mst track-sources --i-source-model model.qza --i-table all.qza --o-contributions contributions",
            "sample-classifier predict-classification --i-table all.qza --i-sample-estimator "
            f"forest/sample_estimator.qza {jobs} --output-dir baseline",
        ),
    }
    rows = {}
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        save_table(directory / "training", study.table.take(~is_test))
        save_table(directory / "all", study.table)
        save_artifact(directory / "taxonomy", "FeatureData[Taxonomy]", study.taxonomy.rename_axis("Feature ID"))
        save_artifact(directory / "ontology", "BiomeOntology", study.ontology)
        study.metadata[["biome"]].to_csv(directory / "metadata.tsv", sep="\t")
        start_up = min(measure_command("qiime tools validate ontology.qza", directory)[0] for _ in range(3))
        for name, (command, baseline_command) in commands.items():
            seconds, peak = measure_command(f"qiime {command}", directory)
            baseline_seconds, _ = measure_command(f"qiime {baseline_command}", directory)
            rows[name] = compare_times(
                seconds - start_up, baseline_seconds - start_up, peak, f"start-up {start_up:.1f} s"
            )
        proportions, probabilities = (
            qiime2.Artifact.load(directory / file_name).view(pd.DataFrame).loc[study.table.samples[is_test]]
            for file_name in ("contributions.qza", "baseline/probabilities.qza")
        )
    ontology = study.ontology
    baseline_scores = probabilities.to_numpy() @ ontology.ancestry[ontology.paths.get_indexer(probabilities.columns)]
    rows["fit"]["note"] = "top-1 " + " against ".join(
        "/".join(f"{compute_top1_accuracy(layer, ontology, scores, nodes[is_test]):.3f}" for layer in (4, 5, 6))
        for scores in (proportions.to_numpy(), baseline_scores)
    )
    return pd.DataFrame(rows).T


def _fit_and_track() -> tuple[float, float, float]:
    """Return the seconds of the fit, of tracking, and of plain EM."""
    problem = mixtures.build_emp_problems()[0]
    tracker = SourceTracker(threads=torch.get_num_threads())
    fit_seconds, _ = time_call(tracker.fit, problem.sources, problem.biomes, problem.taxonomy)
    features = datasets.load_table("emp-2k").features
    sources, sinks = (
        (table.relative_abundances @ build_alignment_matrix(table.features, features)).toarray()
        for table in (problem.sources, problem.sinks)
    )
    track_seconds = measure_best_time(2, tracker.predict_proportions, problem.sinks)
    return fit_seconds, track_seconds, measure_best_time(2, baselines.unmix_square_roots, sources, sinks)


def _time_gibbs_sampler(problem: mixtures.Problem) -> float:
    """Return SourceTracker2's seconds for one sink. It needs an old numpy, and so its own environment."""
    environment = Path(__file__).parents[1] / ".venv-sourcetracker"
    python = environment / "bin/python"
    if not environment.exists():
        subprocess.run(["env", "PYENV_VERSION=3.11", "python3.11", "-m", "venv", environment], check=True)
        requirements = ["numpy==1.23.5", "scikit-bio==0.5.9", "pandas<2", "sourcetracker"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
    sources = problem.sources.to_frame().groupby(problem.biomes).sum()
    sinks = problem.sinks.to_frame()[:2].reindex(columns=sources.columns, fill_value=0)
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, sources=sources, sinks=sinks)
        return float(subprocess.check_output([python, Path(__file__).with_name("gibbs.py"), file.name]))


def time_unmixing() -> pd.DataFrame:
    """Fit and track emp-mixtures' 200 sinks, against baselines that need no fit. SourceTracker2 is timed on two."""
    problem = mixtures.build_emp_problems()[0]
    gibbs_seconds = _time_gibbs_sampler(problem) * len(problem.sinks)
    (fit_seconds, track_seconds, em_seconds), peak = call_in_subprocess(_fit_and_track)
    rows = {
        name: compare_times(fit_seconds + track_seconds, seconds, peak, f"the fit takes {fit_seconds:.1f} s")
        for name, seconds in {"SourceTracker2": gibbs_seconds, "EM on square roots": em_seconds}.items()
    }
    return pd.DataFrame(rows).T


SIMULATED: list = []
REAL = [time_onn_fit, time_commands, time_unmixing]
