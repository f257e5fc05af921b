"""Sequencing runs in which every read's origin is known, built from real samples and real negative controls.

None of them comes from the simulator that trains the decontamination network. The cases are split into a tuning half
and a test half that share no negative control and no corpus study. The network is trained on neither Salter's nor
Knights' data, and on no corpus study of the test half.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.lineages import get_taxon_labels
from q2_keystone_mst.core.stats.randomness import create_rng

from . import corpus, datasets

KNIGHTS = "sourcetracker-knights"
HABITATS = ("Fecal", "Oral", "Skin", "Soil")


@dataclass(frozen=True)
class Case:
    """One batch. `native` and `contaminants` are the samples' reads by origin, with the columns of `controls`."""

    family: str
    name: str
    native: pd.DataFrame
    contaminants: pd.DataFrame
    controls: pd.DataFrame
    concentrations: pd.Series | None = None
    wells: pd.Series | None = None

    @property
    def counts(self) -> pd.DataFrame:
        """The observed table, with the controls last."""
        return pd.concat([self.native + self.contaminants, self.controls])


@dataclass(frozen=True)
class Half:
    """The data sets of one half of the cases."""

    salter_laboratories: tuple[str, ...]
    knights_laboratories: tuple[str, ...]
    habitat_studies: tuple[str, ...]  # one for each of HABITATS
    control_studies: tuple[str, ...]
    mock_study: str
    high_biomass_studies: tuple[str, ...]  # with negative controls of their own


HALVES = {
    "tuning": Half(
        ("ICL",),
        ("Lab_2",),
        ("SINHA_CRC_2016", "HMP", "PGP", "Carini2016"),
        ("fmbn-ST265", "smoky-ants"),
        "endia-vagina",
        ("endia-vagina", "van-syoc-hens"),
    ),
    "test": Half(
        ("UB", "WTSI"),
        ("Lab_1", "Lab_3"),
        ("TwinsUK", "AmericanGut", "Fierer_palms", "japan-cropland"),
        ("plasma-blanks", "epa-rivers"),
        "geervliet-pigs",
        ("geervliet-pigs", "epa-rivers"),
    ),
}


@cache
def load_knights_samples(biome_name: str) -> pd.DataFrame:
    """Load the counts of Knights' samples whose biome path contains `biome_name`."""
    counts = datasets.load_table(KNIGHTS).to_frame()
    return counts[datasets.load_metadata(KNIGHTS)["biome"][counts.index].str.contains(biome_name)]


@cache
def load_corpus_samples(study: str, biome_pattern: str) -> pd.DataFrame:
    """Load a study's counts by lowest named taxon, so that studies with different databases share features."""
    samples = corpus.load_corpus().samples
    mask = (samples["study"] == study) & samples["biome"].str.contains(biome_pattern)
    counts = corpus.load_corpus().table.take(mask.to_numpy()).to_frame().round()
    return counts.T.groupby(get_taxon_labels(counts.columns, None).to_numpy()).sum().T


def build_case(
    family: str, name: str, native: pd.DataFrame, contaminants: pd.DataFrame, controls: pd.DataFrame
) -> Case:
    """Align the three tables on the features that any of them has, and give the controls IDs of their own."""
    controls = controls.set_axis([f"control {index}" for index in range(len(controls))])
    frames = (native, contaminants, controls)
    features = pd.Index(sorted({feature for frame in frames for feature in frame.columns[frame.any()]}))
    return Case(family, name, *(frame.reindex(columns=features, fill_value=0).astype(float) for frame in frames))


def draw_reads(profiles: pd.DataFrame, read_counts: np.ndarray | int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw multinomial counts from each row of `profiles`."""
    probabilities = profiles.div(profiles.sum(axis=1), axis=0).to_numpy()
    return pd.DataFrame(rng.multinomial(np.int64(read_counts), probabilities), profiles.index, profiles.columns)


def _sample_rows(frame: pd.DataFrame, max_count: int, rng: np.random.Generator) -> pd.DataFrame:
    return frame.iloc[rng.permutation(len(frame))[:max_count]]


def _build_spike_case(
    family: str,
    name: str,
    native: pd.DataFrame,
    blanks: pd.DataFrame,
    fractions: np.ndarray,
    control_count: int,
    uses_other_blanks: bool,
    rng: np.random.Generator,
) -> Case:
    """Replace `fractions` of each sample's reads by contaminants.

    They are drawn from the sum of the controls, or with `uses_other_blanks` from a random blank that is not a control.
    """
    blanks = _sample_rows(blanks, len(blanks), rng)
    controls, held_out = blanks[:control_count], blanks[control_count:]
    sources = held_out if uses_other_blanks else controls.sum().to_frame().T
    profiles = sources.iloc[rng.integers(len(sources), size=len(native))].set_axis(native.index)
    contaminant_reads = np.round(native.sum(axis=1).to_numpy() * fractions)
    thinned = pd.DataFrame(rng.binomial(native.astype(int), 1 - fractions[:, None]), native.index, native.columns)
    return build_case(family, name, thinned, draw_reads(profiles, contaminant_reads, rng), controls)


def _add_concentrations(case: Case, fractions: np.ndarray, rng: np.random.Generator) -> Case:
    """Add concentrations that are inversely proportional to `fractions`, with a log-normal error of SD 0.5."""
    concentrations = pd.Series(rng.lognormal(0, 0.5, len(fractions)) / fractions, case.native.index)
    return replace(case, name=f"{case.name}, concentrations", concentrations=concentrations)


def _list_sample_sets(half: Half) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield a name, clean samples, and negative controls with the same kind of feature IDs."""
    for habitat, laboratory in product(HABITATS, half.knights_laboratories):
        yield f"Knights {habitat}, {laboratory}", load_knights_samples(habitat), load_knights_samples(laboratory)
    for (habitat, study), control_study in product(zip(HABITATS, half.habitat_studies), half.control_studies):
        samples = load_corpus_samples(study, habitat)
        yield f"{study} {habitat}, {control_study}", samples, load_corpus_samples(control_study, "Blank")


def build_salter_cases(half: Half, rng: np.random.Generator) -> Iterator[Case]:
    """Yield the dilution series of Salmonella, with both PCR cycle counts and with 40 cycles alone."""
    counts = datasets.load_table("salter-dilutions").to_frame()
    metadata = datasets.load_metadata("salter-dilutions")
    is_native = datasets.load_taxonomy("salter-dilutions")[counts.columns].str.contains("Salmonella")
    for laboratory, min_cycles in product(half.salter_laboratories, (20, 40)):
        rows = metadata[(metadata["laboratory"] == laboratory) & (metadata["cycles"] >= min_cycles)]
        samples, controls = (counts.loc[rows.index[rows["role"] == role]] for role in ("sink", "source"))
        name = f"{laboratory}, {len(samples)} samples"
        case = build_case("salter-dilutions", name, samples * is_native, samples * ~is_native, controls)
        yield case
        concentrations = 10 ** -rows["dilution"][samples.index].astype(float)
        yield replace(case, name=f"{name}, concentrations", concentrations=concentrations)


def build_mock_cases(half: Half, rng: np.random.Generator) -> Iterator[Case]:
    """Yield nine dilutions of a sequenced mock community, with 0.1 to 80% contaminants and one control."""
    mock = load_corpus_samples(half.mock_study, "Mock")
    fractions = 1 / (1 + np.geomspace(999, 0.25, 9))
    for study, uses_other_blanks, replicate in product(half.control_studies, (False, True), range(3)):
        profiles = mock.iloc[[rng.integers(len(mock))] * 9].set_axis([f"dilution {index}" for index in range(9)])
        family = f"mock dilutions, {'other blanks' if uses_other_blanks else 'the controls'}"
        blanks = load_corpus_samples(study, "Blank")
        native = draw_reads(profiles, 50_000, rng)
        yield _build_spike_case(family, f"{study} {replicate}", native, blanks, fractions, 1, uses_other_blanks, rng)


def build_spike_cases(half: Half, rng: np.random.Generator) -> Iterator[Case]:
    """Yield samples with contaminant fractions that are uniform between 0 and a maximum of 0 to 80%."""
    for name, samples, blanks in _list_sample_sets(half):
        for max_fraction, control_count in product((0, 0.05, 0.4, 0.8), (1, 3, 10)):
            native = _sample_rows(samples, rng.choice([12, 45]), rng)
            fractions = rng.uniform(0, max_fraction, len(native))
            case_name = f"{name}, {len(native)} samples, up to {max_fraction:.0%}, {control_count} controls"
            if not max_fraction:
                yield _build_spike_case(
                    "clean samples", case_name, native, blanks, fractions, control_count, False, rng
                )
                continue
            for uses_other_blanks in (False, True):
                family = f"spike-ins, {'other blanks' if uses_other_blanks else 'the controls'}"
                case = _build_spike_case(
                    family, case_name, native, blanks, fractions, control_count, uses_other_blanks, rng
                )
                yield _add_concentrations(case, fractions, rng) if rng.random() < 1 / 3 else case


def build_false_control_cases(half: Half, rng: np.random.Generator) -> Iterator[Case]:
    """Yield clean samples with one control that holds nothing but native reads."""
    sample_sets = {f"Knights {habitat}": load_knights_samples(habitat) for habitat in HABITATS}
    for habitat, study in zip(HABITATS, half.habitat_studies):
        sample_sets[f"{study} {habitat}"] = _sample_rows(load_corpus_samples(study, habitat), 45, rng)
    for name, samples in sample_sets.items():
        for replicate in range(4):
            origin = _sample_rows(samples, 1, rng)
            others = samples.drop(origin.index)
            amplified = draw_reads(draw_reads(origin, 20, rng), 2000, rng)
            yield build_case("20 molecules of a sample", f"{name} {replicate}", samples, 0 * samples, amplified)
            control = draw_reads(origin, 2000, rng)
            yield build_case("a sample of another batch", f"{name} {replicate}", others, 0 * others, control)
        control = pd.DataFrame({samples.sum().idxmax(): [200]})
        yield build_case("the most abundant feature", name, samples, 0 * samples, control)


def build_cross_contamination_cases(half: Half, rng: np.random.Generator) -> Iterator[Case]:
    """Yield spike-ins in which 80% of each of three controls is from the sample in an adjacent well."""
    for (name, samples, blanks), max_fraction in product(_list_sample_sets(half), (0.05, 0.4)):
        native = _sample_rows(samples, 45, rng)
        fractions = rng.uniform(0, max_fraction, len(native))
        family = f"cross-contaminated controls, up to {max_fraction:.0%}"
        case = _build_spike_case(family, name, native, blanks, fractions, 3, False, rng)
        origins = case.native.iloc[[0, 15, 30]].set_axis(case.controls.index)
        case = replace(case, controls=case.controls + draw_reads(origins, 4 * case.controls.sum(axis=1), rng))
        yield case
        plate_order = list(case.native.index)
        for control_id, origin_index in zip(case.controls.index[::-1], (30, 15, 0)):
            plate_order.insert(origin_index + 1, control_id)
        wells = [f"{'ABCDEFGH'[index // 12]}{index % 12 + 1}" for index in range(len(plate_order))]
        yield replace(case, name=f"{name}, wells", wells=pd.Series(wells, plate_order))


def build_high_biomass_cases(half: Half, rng: np.random.Generator) -> Iterator[Case]:
    """Yield unaltered corpus studies with their own negative controls. Every read is assumed to be native."""
    for study in half.high_biomass_studies:
        samples = load_corpus_samples(study, "^(?!.*Laboratory)")
        yield build_case("high-biomass studies", study, samples, 0 * samples, load_corpus_samples(study, "Blank"))


def build_cases(half_name: str, seed: int = 0) -> Iterator[Case]:
    """Yield every case of the "tuning" or the "test" half."""
    builders = (
        build_salter_cases,
        build_mock_cases,
        build_spike_cases,
        build_cross_contamination_cases,
        build_false_control_cases,
        build_high_biomass_cases,
    )
    for builder in builders:
        yield from builder(HALVES[half_name], create_rng(seed, half_name, builder.__name__))
