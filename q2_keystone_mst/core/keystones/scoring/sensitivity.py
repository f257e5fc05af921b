"""The sensitivity of each gene to removals."""

import numpy as np
import pandas as pd
import torch

from ...compute import CPU, to_tensor
from ..communities import Communities
from ..models.habitats import AssemblyModel, iterate_habitats
from ..models.predictor import Predictor
from .dissimilarity import GeneDissimilarity
from .gene_content import GeneContent


def compute_function_sensitivity(
    model: AssemblyModel,
    communities: Communities,
    genes: GeneContent,
    habitats: pd.Series | None = None,
    device: torch.device = CPU,
) -> pd.DataFrame:
    """Compute each gene's |f - f(after)| / (f + 1e-10), averaged over a taxon's samples and then over taxa.

    Both profiles come from the model, so that its errors cancel. `score_keystones` describes the parameters.

    Returns
    -------
    DataFrame of shape (n_genes, 6)
        In order of `rank`.
    """
    covered = communities.take(genes.covered.to_numpy())
    sensitivity_sums, abundance_sums, occurrences = torch.zeros(3, len(genes.genes), device=device)
    taxon_count = 0
    sample_count = 0
    for _, habitat_model, samples in iterate_habitats(model, covered, habitats):
        predictor = Predictor(habitat_model, samples, device)
        dissimilarity = GeneDissimilarity("braycurtis", genes.get_copy_numbers(samples.features), device)
        is_usable = samples.richness > 1
        is_removable = predictor.indexer.is_modeled & is_usable[samples.rows]
        removal_counts = np.bincount(samples.columns, is_removable, len(samples.features))
        taxon_count += int(np.count_nonzero(removal_counts))
        for batch in predictor.iterate_batches(np.flatnonzero(is_usable), dissimilarity.output_width):
            genomes = dissimilarity.gather_genomes(batch.feature_indices)
            weights = (batch.nonzero_indices >= 0) / removal_counts[batch.feature_indices].clip(min=1)
            for removals in predictor.method.predict_removals(batch):
                before = genomes.compute_profile(removals.intact)
                changes = genomes.compute_profile(removals.after).sub_(before).abs_()
                chunk_weights = to_tensor(weights[:, None, removals.removed], device)
                sensitivity_sums += ((chunk_weights @ changes) / (before + 1e-10)).sum((0, 1))
                if removals.removed.start == 0:
                    abundance_sums += before.sum((0, 1))
                    occurrences += (before > 0).sum((0, 1))
                    sample_count += len(before)
    result = pd.DataFrame(
        {
            "sensitivity": sensitivity_sums.cpu().numpy() / max(taxon_count, 1),
            "mean_abundance": abundance_sums.cpu().numpy() / max(sample_count, 1),
            "prevalence": occurrences.cpu().numpy() / max(sample_count, 1),
            "samples_used": sample_count,
            "samples_left_out": len(communities) - sample_count,
        },
        index=genes.genes.rename("feature-id"),
        dtype=float,
    )
    result.insert(0, "rank", result["sensitivity"].rank(method="min", ascending=False))
    return result.sort_values("rank", kind="stable")
