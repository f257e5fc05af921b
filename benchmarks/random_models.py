"""Models with random weights, to time removals with no fit. Needs no QIIME 2."""

import numpy as np
import pandas as pd
import skbio
import torch
from scipy import sparse

from q2_keystone_mst.core.compute import CPU
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.models.model import HabitatModel, Hyperparameters
from q2_keystone_mst.core.keystones.models.predictor import Predictor
from q2_keystone_mst.core.keystones.scoring.gene_content import GeneContent
from q2_keystone_mst.core.keystones.scoring.scores import Scoring
from q2_keystone_mst.core.stats.randomness import create_rng

SOLVER_STEPS = 4


def create_random_predictor(
    sample_count: int = 2815, taxon_count: int = 1103, richness: int = 100, device: torch.device = CPU
) -> Predictor:
    """Return a cNODE2 with random weights, on samples whose richness varies by a fifth in either direction."""
    rng = create_rng(0)
    sizes = rng.integers(richness * 4 // 5, richness * 6 // 5 + 1, sample_count)
    present = rng.random((sample_count, taxon_count)).argsort(axis=1) < sizes[:, None]
    values = sparse.csr_matrix(present * rng.lognormal(size=present.shape))
    table = Table.build(values, range(sample_count), range(taxon_count))
    feature_count = len(table.features)  # a few samples may lack some taxa
    model = HabitatModel(
        features=table.features,
        intercepts=np.zeros(feature_count),
        unseen_intercept=0,
        modeled_indices=np.arange(feature_count),
        method="cnode2",
        hyperparameters=[Hyperparameters("cnode2", 1, 1)],
        solver_steps=SOLVER_STEPS,
        weights={"interactions": rng.normal(size=(1, feature_count, feature_count)).astype(np.float32)},
        fit=None,  # type: ignore[arg-type]
    )
    return Predictor(model, Communities.from_table(table), device)


def create_random_scorings(communities: Communities) -> dict[str, Scoring]:
    """Return Bray-Curtis, UniFrac on a random tree, and Bray-Curtis on 6,000 random genes."""
    rng = create_rng(0)
    nodes = [skbio.TreeNode(name, 1.0) for name in communities.features]
    while len(nodes) > 1:
        children = [nodes.pop(rng.integers(len(nodes))) for _ in range(2)]
        nodes.append(skbio.TreeNode(None, rng.random(), children=children))
    copy_numbers = pd.DataFrame(rng.poisson(0.4, (len(communities.features), 6000)), communities.features)
    return {
        "Bray-Curtis": Scoring(),
        "UniFrac": Scoring("weighted-unifrac", phylogeny=nodes[0]),
        "6,000 genes": Scoring(genes=GeneContent(copy_numbers, communities, 0)),
    }
