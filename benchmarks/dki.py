"""Keystone accuracy: the DKI paper's simulations, held-out error on real habitats, and measured removals."""

import networkx
import numpy as np
import pandas as pd
import torch
from scipy import stats

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.data.compositions import compute_bray_curtis
from q2_keystone_mst.core.data.tables import Table, normalize_rows, replace_nonzero_values
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.inference.removal_pairs import average_replicates, predict_removal_pairs
from q2_keystone_mst.core.keystones.inference.validation import join_with_truth, summarize_validation
from q2_keystone_mst.core.keystones.models.baselines import compute_nearest_neighbor_errors, fit_intercept_model
from q2_keystone_mst.core.keystones.simulation import Simulation, simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from q2_keystone_mst.core.stats.randomness import create_rng

from . import datasets
from .baselines import compute_sparcc

PAPER_PROTOCOLS = {
    f"C={connectivity}, eta={boost}": SimulationProtocol(connectivity=connectivity, boost=boost, seed=seed)
    for seed, (connectivity, boost) in enumerate(
        [(0.3, 1.0), (0.5, 1.0), (0.7, 1.0), (0.4, 0.5), (0.4, 1.0), (0.4, 1.2)], start=1
    )
}
HABITATS = ["cnode-human-gut", "cnode-human-oral", "cnode-soil-vivo", "cnode-ocean", "hmp-stool-gcn", "metaml-stool"]
_READ_DEPTH = 10_000


def create_estimator(method: str = "auto") -> KeystoneEstimator:
    """Create an estimator with no ensemble, on the benchmark run's CPU threads."""
    return KeystoneEstimator(method, device="cpu", ensemble_size=0, threads=torch.get_num_threads())


def _evaluate_scores(simulation: Simulation, table: Table, method: str) -> dict:
    """Fit `method` to `table`, and compare its structural and functional scores with the simulation's."""
    estimator = create_estimator(method).fit(table)
    row = {"selected method": estimator.summary_["method"].iloc[0]}
    for kind, gene_content in (("structural", None), ("functional", simulation.gene_content)):
        scores = estimator.compute_keystoneness(table, gene_content=gene_content)
        summary = summarize_validation(join_with_truth(scores, getattr(simulation, kind).scores))
        row[kind] = summary.loc["predicted", "spearman"]
        row[f"{kind} error"] = summary.loc["predicted", "median_relative_error"]
        row.setdefault("abundance alone", summary.loc["abundance", "spearman"])
    return row


def _sample_reads(table: Table, seed: int) -> Table:
    counts = create_rng(seed).multinomial(_READ_DEPTH, table.relative_abundances.toarray())
    return Table.build(counts, table.samples, table.features)


def measure_paper_simulations() -> pd.DataFrame:
    """Measure Spearman correlation with true keystoneness, and median relative error, over 25,000 removals each."""
    rows = {}
    for name, protocol in PAPER_PROTOCOLS.items():
        simulation = simulate_communities(protocol)
        counts = _sample_reads(simulation.table, protocol.seed)
        rows["cnode2", name] = _evaluate_scores(simulation, simulation.table, "cnode2")
        rows["default", name] = _evaluate_scores(simulation, simulation.table, "auto")
        rows[f"default, {_READ_DEPTH:,} reads", name] = _evaluate_scores(simulation, counts, "auto")
    return pd.DataFrame.from_dict(rows, orient="index").sort_index(level=0, sort_remaining=False)


def measure_consumer_resource() -> pd.DataFrame:
    """Measure the accuracy of keystoneness under consumer-resource dynamics, which no method assumes."""
    rows = {}
    for seed in (1, 2, 3):
        simulation = simulate_communities(SimulationProtocol("consumer-resource", seed=seed))
        for method in ("cnode2", "auto"):
            rows[seed, method] = _evaluate_scores(simulation, simulation.table, method)
    return pd.DataFrame.from_dict(rows, orient="index")


def load_train_test_split(name: str) -> tuple[Table, np.ndarray]:
    """Load the samples with three or more taxa, and a test mask of every fifth of them in the file's order."""
    counts = datasets.load_frame(name, "table.tsv.gz").T
    counts = counts[(counts > 0).sum(axis=1) >= 3]
    table = Table.from_frame(counts)
    return table, table.samples.isin(counts.index[::5])


def measure_real_habitats() -> pd.DataFrame:
    """Measure Bray-Curtis error on every fifth sample, which is held out of fitting and model selection."""
    rows = {}
    for name in HABITATS:
        table, is_test = load_train_test_split(name)
        communities = Communities.from_table(table)
        intercepts, _ = fit_intercept_model(communities, ~is_test)
        baseline = normalize_rows(replace_nonzero_values(communities.present, np.exp(intercepts)[communities.columns]))
        row = {
            "no interactions": compute_bray_curtis(baseline, table.relative_abundances)[is_test].mean(),
            "20 nearest": compute_nearest_neighbor_errors(communities, ~is_test, np.flatnonzero(is_test)).mean(),
        }
        test_table = table.take(is_test)
        for method in ("cnode2", "auto"):
            estimator = create_estimator(method).fit(table.take(~is_test))
            predicted = estimator.predict_composition(test_table).to_numpy()
            row[method] = compute_bray_curtis(predicted, test_table.relative_abundances.toarray()).mean()
        rows[name] = {**row, "selected method": estimator.summary_["method"].iloc[0]}
    return pd.DataFrame.from_dict(rows, orient="index")


def _load_synthetic_communities(name: str, covariates: pd.DataFrame | None = None) -> Communities:
    return Communities.from_table(datasets.load_table(name), datasets.load_table(name, "inoculum"), covariates)


def measure_removal_experiments() -> pd.DataFrame:
    """Compare predicted with measured removals. Replicates are averaged, and each smaller community is held out."""
    media = datasets.load_metadata("connors-gut")[["medium"]]
    experiments = {
        "friedman-soil": _load_synthetic_communities("friedman-soil"),
        "ishizawa-duckweed": _load_synthetic_communities("ishizawa-duckweed"),
        "connors-gut": _load_synthetic_communities("connors-gut"),
        "with its medium": _load_synthetic_communities("connors-gut", media),
    }
    pairs = {name: predict_removal_pairs(communities, "auto", 8, seed=0) for name, communities in experiments.items()}
    in_vitro = average_replicates(Communities.from_table(datasets.load_table("cnode-soil-vitro")))
    in_vitro = in_vitro.take(np.isin(in_vitro.richness, (2, 3)))
    pairs[f"in vitro, {len(in_vitro)} combinations"] = predict_removal_pairs(in_vitro, "auto", 56, seed=0)
    return pd.concat({name: summarize_validation(table) for name, table in pairs.items()})


def measure_network_centrality() -> pd.DataFrame:
    """Measure Spearman correlation of true keystoneness with SparCC centrality (|r| > 0.1), as in DKI's Figure 3."""
    rows = {}
    for name, protocol in PAPER_PROTOCOLS.items():
        simulation = simulate_communities(protocol)
        counts = _sample_reads(simulation.table, protocol.seed).values.toarray()
        adjacency = np.abs(compute_sparcc(counts, create_rng(protocol.seed))) > 0.1
        np.fill_diagonal(adjacency, False)
        graph = networkx.from_numpy_array(adjacency)
        truth = simulation.structural.scores
        taxon_indices = simulation.table.features.get_indexer(truth["feature_id"])
        centralities = pd.DataFrame(
            {"degree": dict(graph.degree), "betweenness": networkx.betweenness_centrality(graph)}
        )
        row = {
            measure: stats.spearmanr(values[taxon_indices], truth["keystoneness"]).statistic
            for measure, values in centralities.items()
        }
        rows[name] = {**row, "default": _evaluate_scores(simulation, simulation.table, "auto")["structural"]}
    return pd.DataFrame.from_dict(rows, orient="index")


SIMULATED = [measure_paper_simulations, measure_consumer_resource, measure_network_centrality]
REAL = [measure_real_habitats, measure_removal_experiments]
