"""Input files for benchmarks of the `qiime` command."""

from pathlib import Path

import qiime2

from q2_keystone_mst.actions.views import table_to_biom
from q2_keystone_mst.core.data.tables import Table


def import_table(table: Table) -> qiime2.Artifact:
    """Return `table` as a frequency table."""
    return qiime2.Artifact.import_data("FeatureTable[Frequency]", table_to_biom(table))


def save_artifact(path: Path, semantic_type: str, view: object) -> None:
    """Import `view`, and save it as `path` with the extension .qza."""
    qiime2.Artifact.import_data(semantic_type, view).save(str(path))


def save_table(path: Path, table: Table) -> None:
    """Save `table` as `path` with the extension .qza."""
    import_table(table).save(str(path))
