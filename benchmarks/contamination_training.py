"""The real studies from which the decontamination network's simulator draws compositions."""

import numpy as np
import pandas as pd
from scipy import sparse

from q2_keystone_mst.core.data.lineages import get_taxon_labels
from q2_keystone_mst.core.data.tables import build_indicator_matrix
from q2_keystone_mst.core.sources.decontamination.simulation.communities import TrainingStudies

from . import corpus, datasets

_KNIGHTS_STUDIES = ("Costello_body", "Lauber_soils")
_MIN_STUDY_SIZE = 5
_SINGLE_STUDY_SETS = ("parkinsons-asv", "fmt-donors", "backhed-infants", "goldman-coalescence", "moving-pictures")


def _split_by_study(counts: sparse.csr_matrix, studies: np.ndarray, mask: np.ndarray) -> list[sparse.csr_matrix]:
    parts = [counts[mask & (studies == study)] for study in np.unique(studies[mask])]
    return [part for part in parts if part.shape[0] >= _MIN_STUDY_SIZE]


def load_training_studies() -> TrainingStudies:
    """Load the tuning half of the corpus by taxon and of emp-2k-asv by ASV, and five other sets of OTUs or ASVs."""
    table, samples = corpus.load_corpus().table, corpus.load_corpus().samples
    taxon_indices, taxa = pd.factorize(get_taxon_labels(table.features, None))
    corpus_counts = table.values @ build_indicator_matrix(taxon_indices, len(taxa))
    other_tables = [datasets.load_table(name) for name in ("emp-2k-asv", *_SINGLE_STUDY_SETS)]
    counts = sparse.block_diag([corpus_counts, *(other.values for other in other_tables)], format="csr")
    ends = np.cumsum([len(table), *map(len, other_tables)])
    corpus_counts, emp_counts, *single_studies = (counts[start:end] for start, end in zip([0, *ends], ends))

    studies = samples["study"].to_numpy()
    is_training = corpus.get_tuning_mask() & ~np.isin(studies, _KNIGHTS_STUDIES)
    is_control = samples["biome"].str.endswith("Blank").to_numpy()
    # FoodMicrobionet has a third of the studies, so each data set counts by the square root of its number of studies.
    by_taxon = []
    for data_set in samples["data_set"].unique():
        mask = is_training & ~is_control & (samples["data_set"] == data_set).to_numpy()
        parts = _split_by_study(corpus_counts, studies, mask)
        by_taxon += parts * round(10 / np.sqrt(max(len(parts), 1)))
    emp_studies = datasets.load_metadata("emp-2k-asv")["study"][other_tables[0].samples].to_numpy()
    by_asv = _split_by_study(emp_counts, emp_studies, np.isin(emp_studies, studies[is_training]))
    controls = _split_by_study(corpus_counts, studies, is_training & is_control)
    return TrainingStudies([by_taxon, by_asv, single_studies], [0.5, 0.25, 0.25], controls)
