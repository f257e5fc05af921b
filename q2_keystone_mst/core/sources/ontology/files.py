"""Readers of ontologies in the formats of MGnify, GOLD, ONN4MST and EXPERT, as edge lists and as Newick."""

import re
from io import StringIO
from itertools import combinations, product
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import InputError, check_unique_ids, format_ids
from ...io.readers.clades import find_nearest_ancestor
from ...io.readers.sheet import SCAN_LIMIT, SEPARATORS, Sheet, get_column, get_headers, normalize_header, read_text
from .labels import ROOT, Names, fold_text, normalize_biome_name, split_label, strip_root
from .tree import MAX_LAYERS, Ontology, join_path, parse_biome_paths

_GOLD_LAYERS = ["ecosystem", "ecosystemcategory", "ecosystemtype", "ecosystemsubtype", "specificecosystem"]
_PATH_HEADERS = {"biome", "biomes", "microbiome", "path", "paths", "env", "lineage", "ontology"}
_ROOT_PREFIX = re.compile(r"root\s*(?:[:>;-]|$)", re.IGNORECASE)
_PATH_SEPARATOR = re.compile(r"\S:\S| > ")


def read_ontology(path: Path) -> Ontology:
    """Read an ontology, detecting its format from the content."""
    text = read_text(path)
    if text.strip().startswith("(") and text.strip().endswith((";", ")")):
        return convert_tree_to_ontology(_parse_newick(text.strip()))
    sheet = Sheet(path.name, text, _detect_separator(text))
    if (edges := sheet.find_table("parent", "child")) is not None:
        return _read_edge_list(edges)
    for headers in combinations(_GOLD_LAYERS, 2):
        if (table := sheet.find_table(*headers)) is not None:
            return _read_gold_table(table, sheet)
    return _read_paths(sheet.cells)


def _detect_separator(text: str) -> str:
    """Select a separator that splits a header, or occurs equally often on each line: names may contain commas."""
    all_lines = [line for line in text.split("\n") if line.strip(' \t,;"')]
    lines = [line for line in all_lines if not line.lstrip('"').startswith("#")]
    path_lines = [line for line in lines if _PATH_SEPARATOR.search(line)]
    lines = path_lines or lines
    for candidate, separator in product(all_lines[:SCAN_LIMIT], SEPARATORS):
        headers = set(map(normalize_header, candidate.split(separator)))
        if {"parent", "child"} <= headers or len(headers & set(_GOLD_LAYERS)) > 1:
            return separator
        has_path_header = len(headers) > 1 and headers & _PATH_HEADERS
        if has_path_header and lines == path_lines and all(separator in line for line in lines):
            return separator
    unquoted_lines = [re.sub('"[^"]*"', "", line) for line in lines[len(lines) // 4 :]]
    if "\t" in text or len(unquoted_lines) < 2:
        return "\t"
    has_semicolon_paths = all(re.match(r"(?i)\s*root\s*;\s*[a-z]", line) for line in unquoted_lines[-2:])
    for separator in "," if has_semicolon_paths else ",;":
        counts = {line.count(separator) for line in unquoted_lines}
        if len(counts) == 1 and 0 not in counts:
            return separator
    return "\t"


def _read_gold_table(table: pd.DataFrame, sheet: Sheet) -> Ontology:
    lines = sheet.text.split("\n")
    if invalid_lines := [number for number in table.index if sheet.separator not in lines[number - 1]]:
        raise InputError(
            f"Lines {format_ids(invalid_lines)} are not rows of GOLD's table. Delete them if they are notes."
        )
    layers = pd.concat([get_column(table, name) for name in _GOLD_LAYERS if name in get_headers(table)], axis=1)
    return Ontology(parse_biome_paths(layers.mask(layers == "")).dropna())


def _read_paths(cells: pd.DataFrame) -> Ontology:
    """Read the column that has the most paths."""
    is_path = cells.apply(lambda column: column.str.match(_ROOT_PREFIX) | column.str.contains(_PATH_SEPARATOR))
    if cells.shape[1] > 1 and (not is_path.to_numpy().any() or (cells.iloc[:, 0].str.lower() == ROOT).mean() > 0.5):
        raise InputError(
            f"No column holds biome paths; the first row is {format_ids(cells.iloc[0])}. Write one path such as "
            "'root:Host:Gut' on each line, or use `build-ontology` for a column for each layer."
        )
    labels = cells[is_path.sum().idxmax()]
    labels = labels[(labels != "") & ~labels.str.startswith("#") & ~labels.str.fullmatch(r"layer_\d+", case=False)]
    is_rooted = labels.str.match(_ROOT_PREFIX)
    # Among other names without a root, 'Root' is a plant organ.
    has_unrooted_names = (~is_rooted & (is_rooted.cummax() | (is_rooted.sum() == 1))).any()
    if has_unrooted_names and not labels.str.match(r"root\s*[:>;-]").any():
        is_rooted[:] = False
    if is_rooted.sum() > 1 or is_rooted.iloc[-1:].any():
        # Titles and headers precede the first path.
        invalid = labels[~is_rooted & (is_rooted.cummax() | labels.str.contains(r"^[^:]*\S:\S| > "))]
        if len(invalid):
            raise InputError(
                f"Lines {format_ids(invalid.index)} ({format_ids(invalid)}) don't start at the root as the others do. "
                "Give their full paths, or delete them if they are notes."
            )
        labels = labels[is_rooted]
    elif (is_header := labels.map(normalize_header).isin(_PATH_HEADERS)).any():
        labels = labels.loc[is_header.idxmax() + 1 :]
    if labels.str.match("root-", case=False).any() and is_rooted.any():
        labels = _split_at_hyphens(labels)
    paths = pd.Index([join_path(names) for names in strip_root([split_label(label) for label in labels])])
    if cells.shape[1] == 1:  # in a wider table, rows are samples or studies, which share biomes
        check_unique_ids(paths, "biome paths")
    return Ontology(paths)


def _split_at_hyphens(labels: pd.Series) -> pd.Series:
    """Convert ONN4MST's labels to paths. Names may contain hyphens, so the parent is the longest listed prefix."""
    paths = {ROOT: ROOT}
    for label in sorted(labels, key=len):
        key = ROOT + label[len(ROOT) :]
        if parent := find_nearest_ancestor(key, "-", paths):
            paths[key] = f"{paths[parent]}:{label[len(parent) + 1 :]}"
    if orphans := [label for label, path in paths.items() if label.count("-") > 2 and path.count(":") == 1]:
        raise InputError(
            f"The parents of {format_ids(orphans, 3)} aren't listed, so it is unclear which hyphens separate names. "
            "List every parent too, or write the paths with ':'."
        )
    return labels.map(lambda label: paths.get(ROOT + label[len(ROOT) :], label))


def _read_edge_list(table: pd.DataFrame) -> Ontology:
    table = table[~table.iloc[:, 0].str.startswith("# ")]
    parents = get_column(table, "parent")
    children = get_column(table, "child")
    # A top-level node may also be listed as a child with no parent.
    is_edge = (parents != "") | ~children.isin(parents[parents != ""])
    parents = parents[is_edge]
    children = children[is_edge]
    if len(invalid_lines := parents.index[(parents == "") | (children == "")]):
        raise InputError(
            f"Lines {format_ids(invalid_lines)} of the edge list lack a parent or a child. Complete them, or delete "
            "them if they are notes."
        )
    check_unique_ids(pd.Index(children), "children (write full paths for a name under two parents)")
    child_names = set(children)
    spellings = {fold_text(name): name for name in (*parents, *children)}
    parent_by_child = {
        child: parent if parent in child_names or fold_text(parent) == ROOT else spellings[fold_text(parent)]
        for child, parent in zip(children, parents)
    }
    return Ontology(map(join_path, strip_root([_trace_path(child, parent_by_child) for child in children])))


def _trace_path(node: str, parent_by_child: dict[str, str]) -> Names:
    names = [node]
    while names[0] in parent_by_child:
        parent = parent_by_child[names[0]]
        if parent in names:
            raise InputError(f"The ontology has a cycle through {format_ids(names)}. Remove one of its edges.")
        if len(names) > MAX_LAYERS:
            raise InputError(f"The biome {node!r} is over the limit of {MAX_LAYERS} layers deep. Merge some layers.")
        names.insert(0, parent)
    return tuple(map(normalize_biome_name, names))


def _parse_newick(text: str) -> Any:
    from skbio import TreeNode
    from skbio.io import FileFormatError

    try:
        return TreeNode.read(StringIO(text), format="newick", convert_underscores=False, verify=False)
    except (FileFormatError, IndexError) as error:  # an extra closing parenthesis raises IndexError
        raise InputError(
            f"The Newick tree can't be parsed ({error}). Balance its parentheses, and put names with spaces or "
            "parentheses in single quotes."
        ) from error


def convert_tree_to_ontology(tree: Any) -> Ontology:
    """Convert a scikit-bio TreeNode whose nodes are all named. The name of its root is ignored."""
    paths = []
    stack = [(child, ROOT) for child in tree.children]
    while stack:
        node, parent_path = stack.pop()
        path = join_path([*parent_path.split(":")[1:], normalize_biome_name(node.name or "")])
        paths.append(path)
        # Ontology rejects the first layer past the limit, so deeper nodes need not be visited.
        if path.count(":") <= MAX_LAYERS:
            stack += [(child, path) for child in node.children]
    check_unique_ids(pd.Index(paths), "biome paths")
    return Ontology(paths)


def convert_ontology_to_tree(ontology: Ontology) -> Any:
    """Convert an ontology to a scikit-bio TreeNode, naming each node by the last element of its path."""
    from skbio import TreeNode

    nodes = [TreeNode(path.rpartition(":")[2]) for path in ontology.paths]
    for node, parent_index in zip(nodes[1:], ontology.parents[1:]):
        nodes[parent_index].append(node)
    return nodes[0]
