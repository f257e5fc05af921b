import pandas as pd

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.scoring.gene_content import GeneContent, collapse_gene_content
from tests.helpers import assert_input_error


def test_gene_content_with_mismatched_ids_raises(simulation, communities):
    copy_numbers = simulation.gene_content
    with assert_input_error("transposed"):
        GeneContent(copy_numbers.T, communities, 0.5)
    with assert_input_error("genes-by-samples"):
        GeneContent(pd.DataFrame(1.0, copy_numbers.columns, communities.samples), communities, 0.5)
    with assert_input_error("less than 50%", "'taxon04'", "min_coverage"):
        GeneContent(copy_numbers[:3], communities, 0.5)


def test_collapsing_weights_by_abundance_and_skips_unrecorded_taxa():
    copy_numbers = pd.DataFrame({"g": [1.0, 5, 0]}, list("abc"))
    table = Table.build([[3, 1, 9]], ["s"], list("abc"))
    taxonomy = pd.Series(["k__A; p__B; c__C", "k__A; p__B", "k__A; p__B"], list("abc"))
    assert collapse_gene_content(copy_numbers, taxonomy, 2, table)["g"].to_dict() == {"k__A;p__B": 2}
    assert collapse_gene_content(copy_numbers, taxonomy, 2, None)["g"].to_dict() == {"k__A;p__B": 3}


def test_gene_content_is_joined_despite_no_break_spaces():
    table = Table.from_frame(pd.DataFrame({"Blautia obeum": [3, 1], "Dorea": [1, 3]}, ["s1", "s2"]))
    copy_numbers = pd.DataFrame({"K1": [2.0, 1.0]}, ["Blautia\u00a0obeum", "Dorea"])
    genes = GeneContent(copy_numbers, Communities.from_table(table), min_coverage=0.9)
    assert genes.get_copy_numbers(table.features).toarray().tolist() == [[2], [1]]
