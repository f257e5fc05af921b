"""Whether a cohort's own sources beat unrelated ones."""

import pandas as pd
from scipy.stats import wilcoxon

SIGNIFICANCE_LEVEL = 0.05


def compute_cohort_tests(pairing: pd.DataFrame) -> pd.DataFrame:
    """By biome. Sinks with the same source samples aren't independent, so they count once in the signed-rank test."""
    rows = {}
    for biome, own in pairing.groupby("biome"):
        leads = own.groupby("source_samples")["beaten"].mean().dropna() - 0.5
        rows[biome] = {
            "sinks": len(own),
            "sources": own["source_samples"].nunique(),
            "share": own["share"].mean(),
            "unrelated": own["unrelated"].mean(),
            "first": (own["beaten"] == 1).sum(),
            "significant": (own["p_value"] <= SIGNIFICANCE_LEVEL).sum(),
            "p_value": wilcoxon(leads, alternative="greater").pvalue if leads.any() else 1 if len(leads) else None,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("biome").astype({"p_value": float})
