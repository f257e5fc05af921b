"""Export of directed graphs as GraphML."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_graphml(nodes: pd.DataFrame, edges: pd.DataFrame, path: Path) -> None:
    """Write a directed multigraph. Characters that XML forbids are written as Python escape sequences.

    Parameters
    ----------
    nodes : DataFrame
        Has the column `id`, which Cytoscape shows as the name. Other columns become attributes.
    edges : DataFrame
        Has the columns `source` and `target`. Other columns become attributes.
    path : Path
    """
    import networkx

    graph = networkx.MultiDiGraph(id=path.stem)
    for attributes in _to_attributes(nodes):
        graph.add_node(attributes.pop("id"), **attributes)
    # The key is written as the edge's ID, which must be unique in the file.
    for index, attributes in enumerate(_to_attributes(edges)):
        graph.add_edge(attributes.pop("source"), attributes.pop("target"), key=f"e{index}", **attributes)
    networkx.write_graphml_xml(graph, path)


def _to_attributes(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Convert each row to a dictionary without its empty strings."""
    rows = table.to_dict("records")
    return [{name: _escape_text(value) for name, value in row.items() if value != ""} for row in rows]


def _escape_text(value: Any) -> Any:
    return _INVALID_XML_CHARACTER.sub(lambda match: repr(match[0])[1:-1], value) if isinstance(value, str) else value
