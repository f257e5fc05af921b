import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.fitting import fit_source_model
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.results.contributions import extract_layer
from q2_keystone_mst.core.sources.simulation import BIOMES, REFERENCE_BIOMES, simulate_genera, simulate_study
from tests.core.sources.helpers import track_sinks


def test_intervals_widen_as_reads_get_few_and_layers_agree(source_model, study):
    random, truth = (
        np.random.default_rng(0),
        pd.concat([study.truth] * 10, ignore_index=True).rename(index="{:03}".format),
    )
    widths = {}
    for reads in (20, 2000):
        counts = random.multinomial(reads, np.tile(study.sinks / 5000, (10, 1)))
        result = track_sinks(source_model, pd.DataFrame(counts, truth.index, study.sinks.columns))
        lower, upper = result.lower[truth.columns], result.upper[truth.columns]
        assert 0.8 < ((lower <= truth) & (truth <= upper)).mean(axis=None) < 0.98
        widths[reads] = (upper - lower).mean(axis=None)
        for bound in (result.lower, result.upper):
            nodes = bound[study.ontology.paths].to_numpy()
            assert (nodes[:, 1:] <= nodes[:, study.ontology.parents[1:]]).all()
        unknown = extract_layer(result.proportions, 3)["Unknown"]
        assert unknown.between(result.lower["Unknown"] - 1e-4, result.upper["Unknown"] + 1e-4).all()
    assert widths[20] > 3 * widths[2000]


def test_three_subjects_give_intervals_that_hold():
    counts, metadata, _, truth = simulate_study(BIOMES[:3], replicate_count=3, sink_count=80, seed=2)
    subjects = pd.Series(list("abc") * 3, counts.index[:9], name="subject")
    model = fit_source_model(Table.from_frame(counts[:9]), Ontology(BIOMES[:3]), metadata["biome"], groups=subjects)
    result = track_sinks(model, counts[9:])
    covered = (result.lower[truth.columns] <= truth) & (truth <= result.upper[truth.columns])
    assert model.summary.held_out_sample_count == 9 and covered.mean(axis=None) > 0.8


def test_intervals_allow_for_another_studys_bias(source_model, study):
    """Its primers favour some taxa, and its IDs are new. Errors on the sources' own samples are far smaller."""
    biased = study.sinks * np.random.default_rng(0).lognormal(0, 1.5, study.sinks.shape[1])
    result = track_sinks(source_model, biased.add_prefix("x"), study.taxonomy.add_prefix("x"))
    assert coverage_and_width(result, study.truth)[0] > 0.9
    # With the same IDs, and genera that the reference lacks, nothing widens them.
    assert coverage_and_width(track_sinks(source_model, biased), study.truth)[0] < 0.7


def coverage_and_width(result, truth):
    lower, upper, present = result.lower[truth.columns], result.upper[truth.columns], truth.to_numpy() > 0
    return ((lower <= truth) & (truth <= upper)).to_numpy()[present].mean(), (upper - lower).to_numpy()[present].mean()


def test_intervals_widen_for_another_study_that_has_the_same_features():
    random, studies = np.random.default_rng(0), simulate_genera(replicate_count=2, depth=10**6)
    ours, theirs = studies.iloc[::2], studies.iloc[1::2]
    biomes = pd.Series(np.repeat(list(REFERENCE_BIOMES.values()), 8)).rename(index="source{}".format)
    truth = pd.DataFrame(random.dirichlet([1] * 4, 40), columns=REFERENCE_BIOMES.values()).rename(
        index="sink{:02}".format
    )

    def sequenced(study, weights, samples):
        parts = study.to_numpy() * ours.any().to_numpy() * random.lognormal(0, 0.3, (len(samples), *study.shape))
        shares = (weights[:, None] @ (parts / parts.sum(axis=2, keepdims=True)))[:, 0]
        return pd.DataFrame(random.multinomial(20_000, shares), samples, study.columns)

    sources = sequenced(ours, np.eye(4).repeat(8, axis=0), biomes.index)
    model = fit_source_model(Table.from_frame(sources), Ontology(biomes), biomes)
    same, other = (track_sinks(model, sequenced(study, truth.to_numpy(), truth.index)) for study in (ours, theirs))
    assert other.matched["matched_by_id"].min() > 0.99
    (covered, narrow), (_, wide) = coverage_and_width(same, truth), coverage_and_width(other, truth)
    assert covered > 0.85 and narrow < 0.15 and wide > 0.4
