"""Source-tracking problems with known proportions, mixed from real samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.mixtures import draw_mixture_reads, draw_mixture_weights
from q2_keystone_mst.core.sources.results.contributions import Contributions
from q2_keystone_mst.core.sources.simulation import REFERENCE_BIOMES
from q2_keystone_mst.core.stats.randomness import create_rng

from . import corpus, datasets

LAKE = "root:Environmental:Aquatic:Freshwater:Water column"
SKIN = "root:Host-associated:Human:Skin"
KNIGHTS_STUDIES = frozenset({"Costello_body"})  # in the corpus
_SINK_COUNT = 100
_DEPTH = 2000
_MISSING_PROPORTION = 0.4


@dataclass(frozen=True, eq=False)
class Problem:
    """Labelled sources, and sinks whose proportions are known."""

    sources: Table
    biomes: pd.Series
    taxonomy: pd.Series | None
    sinks: Table
    truth: pd.DataFrame  # (n_sinks, n_sources). The remainder is Unknown
    excluded_studies: frozenset[str]  # corpus studies that the reference model must be trained without
    missing_biome: str = ""  # the path of a biome that is in the sinks but not among the sources


ProblemFactory = Callable[[], list[Problem]]


def get_bounds(contributions: Contributions, paths: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds of these biomes, each of shape (n_sinks, n_paths)."""
    assert contributions.lower is not None and contributions.upper is not None, "The model gives no intervals."
    return contributions.lower[paths].to_numpy(), contributions.upper[paths].to_numpy()


def compute_case_means(families: dict[str, ProblemFactory], measure: Callable[[Problem], dict]) -> pd.DataFrame:
    """Average `measure` over each family's problems, separately for those with a missing source."""
    rows = [
        {"family": name, "case": "one missing" if problem.missing_biome else "every source", **measure(problem)}
        for name, build_problems in families.items()
        for problem in build_problems()
    ]
    return pd.DataFrame(rows).groupby(["family", "case"], sort=False).mean()


def _generate_leave_one_out_problems(
    table: Table,
    biomes: pd.Series,
    is_source: np.ndarray,
    taxonomy: pd.Series | None,
    excluded_studies: frozenset[str],
    seed: int,
) -> Iterator[Problem]:
    """Yield a problem with every source, and one with each source missing.

    A sink mixes samples outside `is_source`: one from each of two listed sources, and one from the missing source.
    """
    rng = create_rng(seed, "problems")
    labels = biomes[table.samples].to_numpy()
    for missing_biome in ("", *np.unique(labels)):
        listed_biomes = np.setdiff1d(labels, [missing_biome])
        weights = sparse.lil_matrix((_SINK_COUNT, len(table)))
        for sink_index in range(_SINK_COUNT):
            proportions = dict(zip(rng.choice(listed_biomes, 2, replace=False), rng.dirichlet([1, 1])))
            if missing_biome:
                proportions = {biome: value * (1 - _MISSING_PROPORTION) for biome, value in proportions.items()}
                proportions[missing_biome] = _MISSING_PROPORTION
            for biome, proportion in proportions.items():
                weights[sink_index, rng.choice(np.flatnonzero(~is_source & (labels == biome)))] = proportion
        sinks = draw_mixture_reads(table, weights.tocsr(), _DEPTH, rng)
        truth = pd.DataFrame(weights @ (labels[:, None] == listed_biomes), sinks.samples, listed_biomes)
        sources = table.take(is_source & (labels != missing_biome))
        yield Problem(sources, biomes, taxonomy, sinks, truth, excluded_studies, missing_biome)


@cache
def build_emp_problems(fold: int = 0) -> list[Problem]:
    """Load emp-mixtures, which is mixed from random fold 0 of emp-2k, or mix sinks in the same way from `fold`."""
    table = datasets.load_table("emp-2k")
    biomes = datasets.load_metadata("emp-2k")["biome"]
    is_held_out = (datasets.load_frame("emp-2k", "folds.tsv")["random"][table.samples] == fold).to_numpy()
    if fold:
        rng = create_rng(fold, "emp")
        held_out = table.take(is_held_out)
        weights = draw_mixture_weights(biomes[held_out.samples].to_numpy(), 200, rng)
        sinks = draw_mixture_reads(held_out, weights, 5000, rng)
        indicators = pd.get_dummies(biomes[held_out.samples])
        truth = pd.DataFrame(weights @ indicators.to_numpy(float), sinks.samples, indicators.columns)
    else:
        sinks = datasets.load_table("emp-mixtures")
        truth = datasets.load_frame("emp-mixtures", "truth.tsv").loc[sinks.samples]
    taxonomy = datasets.load_taxonomy("emp-2k")
    return [Problem(table.take(~is_held_out), biomes, taxonomy, sinks, truth, corpus.get_studies("emp-2k"))]


@cache
def build_knights_problems(seed: int = 0) -> list[Problem]:
    """Build problems from Knights' four sources, with a quarter of their samples held out for mixing."""
    name = "sourcetracker-knights"
    metadata = datasets.load_metadata(name).query("role == 'source'")
    paths = {
        "Fecal": REFERENCE_BIOMES["stool"],
        "Oral": REFERENCE_BIOMES["mouth"],
        "Soil": REFERENCE_BIOMES["soil"],
        "Skin": SKIN,
    }
    table = datasets.load_table(name).select_samples(metadata.index)
    biomes = metadata["biome"].str.rpartition(":")[2].map(paths)
    is_source = create_rng(seed, "knights").random(len(table)) >= 0.25
    taxonomy = datasets.load_taxonomy(name)
    return list(_generate_leave_one_out_problems(table, biomes, is_source, taxonomy, KNIGHTS_STUDIES, seed))


@cache
def build_family_rank_problems() -> list[Problem]:
    """Build the Knights problem that has every source, with the sinks collapsed to the family rank."""
    problem = build_knights_problems()[0]
    taxonomy = datasets.load_taxonomy("sourcetracker-knights")
    families = taxonomy.str.split(";").str[:4].str.join(";") + ";"
    sinks = Table.from_frame(problem.sinks.to_frame().T.groupby(families).sum().T)
    return [replace(problem, sinks=sinks, taxonomy=pd.concat([taxonomy, sinks.features.to_series()]))]


@cache
def build_hmp_problems(seed: int = 0) -> list[Problem]:
    """Build problems from the Human Microbiome Project's stool, mouth and skin, with sinks from other studies."""
    metadata = datasets.load_metadata("human-sites")
    paths = {"Fecal": REFERENCE_BIOMES["stool"], ":Oral": REFERENCE_BIOMES["mouth"], ":Skin": SKIN}
    biomes = pd.concat(
        pd.Series(path, metadata.index[metadata["biome"].str.contains(site)]) for site, path in paths.items()
    )
    table = datasets.load_table("human-sites").select_samples(biomes.index)
    is_source = metadata["study"][table.samples].str.startswith("HMP").to_numpy()
    excluded_studies = corpus.get_studies("microbeds", "american-gut")
    taxonomy = datasets.load_taxonomy("human-sites")
    return list(_generate_leave_one_out_problems(table, biomes, is_source, taxonomy, excluded_studies, seed))


def _count_eligible_samples(for_tuning: bool) -> pd.Series:
    """Count the samples of each (biome, study) that has at least ten, in one half of the corpus."""
    samples = corpus.load_corpus().samples[corpus.get_tuning_mask() == for_tuning]
    sample_counts = samples.groupby(["biome", "study"]).size()
    return sample_counts[sample_counts >= 10]


def _build_cross_study_problems(biome_sets: list[list[str]], for_tuning: bool, seed: int) -> list[Problem]:
    """Build problems in which each biome's sources are from one study, and its part of the sinks from two others."""
    rng = create_rng(seed, "studies")
    samples = corpus.load_corpus().samples
    sample_counts = _count_eligible_samples(for_tuning)
    selections = [{biome: rng.permutation(sample_counts[biome].index)[:3] for biome in biomes} for biomes in biome_sets]
    excluded_studies = frozenset(
        study for selection in selections for studies in selection.values() for study in studies
    )
    problems: list[Problem] = []
    for index, selection in enumerate(selections):
        is_used = np.zeros(len(samples), bool)
        is_source = np.zeros(len(samples), bool)
        for biome, studies in selection.items():
            has_biome = samples["biome"] == biome
            is_used |= (has_biome & samples["study"].isin(studies)).to_numpy()
            is_source |= (has_biome & (samples["study"] == studies[0])).to_numpy()
        table = corpus.load_corpus().table.take(is_used)
        problems += _generate_leave_one_out_problems(
            table, samples["biome"], is_source[is_used], None, excluded_studies, seed + index
        )
    return problems


@cache
def build_four_habitat_problems(for_tuning: bool = False) -> list[Problem]:
    """Build problems of lake, sea, gut and soil, in four draws of the corpus's studies."""
    biomes = [LAKE, REFERENCE_BIOMES["sea"], REFERENCE_BIOMES["stool"], REFERENCE_BIOMES["soil"]]
    return _build_cross_study_problems([biomes] * 4, for_tuning, seed=0)


def _draw_biome_sets(biome_count: int, set_count: int, for_tuning: bool, rng: np.random.Generator) -> list[list[str]]:
    """Draw sets of the biomes that have at least three studies."""
    study_counts = _count_eligible_samples(for_tuning).groupby("biome").size()
    candidates = study_counts.index[study_counts >= 3]
    return [list(rng.choice(candidates, biome_count, replace=False)) for _ in range(set_count)]


@cache
def build_four_biome_problems(for_tuning: bool = False) -> list[Problem]:
    """Build problems from six draws of four corpus biomes, which may be similar."""
    biome_sets = _draw_biome_sets(4, 6, for_tuning, create_rng(0, "biomes"))
    return _build_cross_study_problems(biome_sets, for_tuning, seed=1)


@cache
def build_ten_biome_problems(for_tuning: bool = False) -> list[Problem]:
    """Build problems from three draws of ten corpus biomes, with no missing source."""
    biome_sets = _draw_biome_sets(10, 3, for_tuning, create_rng(0, "ten"))
    problems = _build_cross_study_problems(biome_sets, for_tuning, seed=2)
    return [problem for problem in problems if not problem.missing_biome]


@cache
def build_donor_problems(seed: int = 0) -> list[Problem]:
    """Mix 60% of one of five listed donors' stool with 40% of an unlisted subject's, as ASVs of parkinsons-asv."""
    rng = create_rng(seed, "donors")
    table = datasets.load_table("parkinsons-asv")
    shuffled_indices = rng.permutation(np.flatnonzero(table.totals >= 5000))
    donor_indices = np.sort(shuffled_indices[:5])
    weights = sparse.lil_matrix((_SINK_COUNT, len(table)))
    for sink_index in range(_SINK_COUNT):
        weights[sink_index, donor_indices[sink_index % 5]] = 1 - _MISSING_PROPORTION
        weights[sink_index, shuffled_indices[5 + sink_index]] = _MISSING_PROPORTION
    biomes = "root:" + table.samples[donor_indices].to_series()
    sinks = draw_mixture_reads(table, weights.tocsr(), 5000, rng)
    truth = pd.DataFrame(weights[:, donor_indices].toarray(), sinks.samples, biomes.to_numpy())
    taxonomy = datasets.load_taxonomy("parkinsons-asv")
    return [Problem(table.take(donor_indices), biomes, taxonomy, sinks, truth, frozenset(), REFERENCE_BIOMES["stool"])]
