"""Migration of source models and contributions from earlier format versions. Strings are stored keys."""

from collections import Counter

import numpy as np
from scipy import sparse

from ..data.tables import build_indicator_matrix, sum_columns
from ..errors import format_ids
from ..io.model_files import Arrays, Json, add_key_prefix, pack_matrix, select_key_prefix, unpack_matrix
from .config import DEFAULT_CONFIG
from .digests import hash_rows
from .features.names import parse_taxon_names
from .features.taxon_tree import DUPLICATE_SUFFIX
from .ontology.output_nodes import build_output_nodes
from .ontology.tree import Ontology

_FORMAT_1_UPPER_BOUND_FACTOR = 2.2
_FORMAT_1_INPUT_SCALE = 1.5
_NORMAL_RANGE = 3.29  # standard deviations from the 5th to the 95th percentile


def migrate_model(version: int, content: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Convert a source model's files to the current format.

    Parameters
    ----------
    version : int
        The format version stored in model.json. Formats 2 to 4 share one layout.
    content : dict
        The other keys of model.json.
    arrays : dict of str to ndarray
        The contents of arrays.npz.

    Returns
    -------
    content : dict
        For a `version` below 5 it keeps `profile_samples`, the sample IDs that format 5 doesn't store.
    arrays : dict of str to ndarray
        The arrays of the current format.
    """
    if version < 2:
        content, arrays = _migrate_to_format_2(content, arrays)
    if version < 5:
        content, arrays = _migrate_to_format_5(content, arrays)
    return content, arrays


def _migrate_to_format_5(content: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Treat each profile as one sample, as unmixing did, and hash the fingerprints, which are optional in format 4."""
    hashes = hash_rows(arrays.get("fingerprints", np.empty(0)).reshape(-1, 2))
    digests = {"compositions": hashes, "counts": np.zeros_like(hashes), "source_of": np.full(len(hashes), -1)}
    prevalence = {name: array.copy() for name, array in select_key_prefix("shares", arrays).items()}
    prevalence["data"][:] = 1
    arrays = arrays | add_key_prefix("digests", digests) | add_key_prefix("prevalence", prevalence)
    arrays["sample_counts"] = np.ones(len(arrays["source_of"]), int)
    if len(set(arrays["alike"])) < len(arrays["alike"]):
        # The stored top-1 scored indistinguishable sources as one, so it overstates the accuracy.
        content = content | {"summary": content["summary"] | {"top1": None}}
    return content, arrays


def _migrate_to_format_2(content: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Convert the ontology, profiles and network of format 1 to the layout of format 2."""
    calibration = content["calibration"]
    summary = content["summary"]
    sources = arrays["sources"]
    source_indices = arrays["source_of"]
    parents, feature_taxa, id_columns = (arrays[f"vocabulary.{name}"] for name in ("parents", "nodes", "id_columns"))
    column_count = int(id_columns.max()) + 1
    # Format 1 stored clade sums. Subtracting the children's sums leaves the reads whose lowest taxon is the clade.
    clade_sums = unpack_matrix("profiles", arrays, (len(source_indices), column_count))
    column_parents = np.pad(parents, (0, column_count - len(parents)), constant_values=-1)
    abundances = clade_sums - clade_sums @ build_indicator_matrix(column_parents, column_count)
    upper_bounds = unpack_matrix("ceilings", arrays, (len(sources), column_count))
    # Indistinguishable sources were reported at their common ancestor.
    reported_nodes = arrays["reported_at"]
    is_merged = reported_nodes != sources
    is_same_group = is_merged & is_merged[:, None] & (reported_nodes[:, None] == reported_nodes)
    exceedance = np.array(calibration["novelty"] or np.zeros((2, len(sources))))[::-1]
    tolerance = np.array(calibration["tolerance"])[::-1, None]
    read_counts = np.array(list(summary["reads"].values()))
    ontology = Ontology(content["ontology"])
    network = _convert_network(select_key_prefix("network", arrays), ontology, sources, content["objective"])
    new_arrays = {
        **{name: arrays[name] for name in ("sources", "inputs", "source_of")},
        "reads": (read_counts / np.bincount(source_indices, minlength=len(sources)).clip(1))[source_indices],
        "parents": parents,
        "feature_taxa": feature_taxa,
        "feature_columns": id_columns,
        "alike": (is_same_group | np.eye(len(sources), dtype=bool)).argmax(axis=1),
        "usual_excess": np.stack([exceedance, exceedance + tolerance], axis=1),
        **pack_matrix("shares", abundances.multiply(abundances > 1e-5 * clade_sums).tocsr()),
        **pack_matrix("private", sparse.csr_matrix(abundances.shape, dtype=np.float32)),
        **pack_matrix("ceilings", upper_bounds * DEFAULT_CONFIG.upper_bound_factor / _FORMAT_1_UPPER_BOUND_FACTOR),
        **add_key_prefix("network", network),
    }
    new_content = {
        "summary": _convert_training_summary(summary),
        "errors": _convert_errors(calibration["errors"], len(sources)) if summary["held_out_samples"] else None,
        "strains": not len(parents) or len(set(feature_taxa)) < 0.9 * len(feature_taxa),
        "taxa": _convert_taxon_names(content["vocabulary"]["taxa"], parents, sum_columns(clade_sums)),
        "profile_samples": [""] * len(source_indices),
    }
    return content | content["vocabulary"] | new_content, new_arrays


def migrate_tracking_summary(summary: Json) -> Json:
    """Convert the `summary` of contributions from format 1 to 2, with notes on the adjustments of format 1."""
    if summary.keys() <= {"objective"}:  # true or imported proportions, which no model estimated
        return summary
    notes = []
    if (reliability := min(summary.get("reliability") or [1])) < 1:
        notes.append(
            f"On held-out samples the model claimed more than it got right, so shares are scaled down, by up to "
            f"{1 - reliability:.0%} at the deepest layer. The rest counts as unknown there."
        )
    if summary.get("unknown_tolerance", 0) > 0.02:
        notes.append(
            "These sources vary so much that an unseen one made of familiar taxa goes unnoticed below about "
            f"{summary['unknown_tolerance']:.0%} of a sample."
        )
    ancestors = summary["indistinguishable"]
    for ancestor in dict.fromkeys(ancestors.values()):
        notes.append(
            f"{format_ids(source for source in ancestors if ancestors[source] == ancestor)} can't be told apart. Their "
            f"share is reported at {ancestor!r}, and is unknown in the layers below it."
        )
    return {"objective": summary["objective"], "training": _convert_training_summary(summary), "notes": notes}


def _convert_training_summary(summary: Json) -> Json:
    # The held-out sample count is omitted, because it includes samples that top-1 was not measured on.
    keys = ("samples", "reads", "seed", "feature_selection", "transferred", "held_out_by")
    return {key: summary[key] for key in keys} | {"top1": [None, *summary["top1"].values()][-1]}


def _convert_errors(layer_errors: list[list[list[float]]], source_count: int) -> Json | None:
    """Derive an error model from the deepest layer's 5th and 95th error percentiles at each estimate."""
    if not layer_errors:
        return None
    estimates, lower, upper = np.array(layer_errors[-1])
    deviation = (np.sqrt(estimates + upper) - np.sqrt((estimates + lower).clip(0))).max() / _NORMAL_RANGE
    return {"spreads": [float(deviation)] * (source_count + 1), "read_variance": 1.0}


def _convert_taxon_names(taxa: list[tuple[str, str, bool]], parents: np.ndarray, abundances: np.ndarray) -> list[str]:
    """Normalise each taxon's name. Of taxa with equal names, all but the most abundant get a numeric suffix."""
    lineages: list[str] = []
    for (name, rank, is_qualified), parent in zip(taxa, parents):
        text = name if rank == "s" else f"[{name.capitalize()}]" if is_qualified else name.capitalize()
        lineages.append(f"{lineages[parent] if parent >= 0 else ''};{rank and rank + '__'}{text}")
    names = [(taxon[0], *parse_taxon_names(lineage))[-1] for taxon, lineage in zip(taxa, lineages)]
    name_counts: Counter[str] = Counter()
    # Ties go to the lowest taxon: SILVA repeats a name at successive ranks, and the lowest has the reads.
    for node in np.lexsort((-np.arange(len(names)), -abundances[: len(names)].round(4))):
        name_counts[names[node]] += 1
        if name_counts[names[node]] > 1:
            names[node] += f"{DUPLICATE_SUFFIX}{name_counts[names[node]]}"
    return names


def _convert_network(old: Arrays, ontology: Ontology, sources: np.ndarray, objective: str) -> Arrays:
    """Convert the branching network of format 1 to a multilayer perceptron with the same outputs.

    Each new layer concatenates named blocks of units. ReLU preserves non-negative activations, so an identity matrix
    propagates a block to the later layer that uses it.
    """
    depths = range(2, ontology.depth + 1)
    layers = [
        (old["extract.weight"].T * _FORMAT_1_INPUT_SCALE, old["extract.bias"] - old["centre"] @ old["extract.weight"]),
        (old["trunk.weight"].T, old["trunk.bias"]),
    ]
    block_inputs = {}
    layer_blocks = [["trunk"]]
    for depth in depths:
        block_inputs[f"encode{depth}"] = ["trunk"]
        block_inputs[f"join{depth}"] = [f"encode{depth}"] + ([f"join{depth - 1}"] if depth > 2 else [])
        block_inputs[f"output{depth}"] = [f"join{depth}"]
        layer_blocks.append([*(f"join{earlier}" for earlier in range(2, depth)), f"encode{depth}", "trunk"])
    layer_blocks += [[f"{kind}{depth}" for depth in depths] for kind in ("join", "output")]
    for previous_blocks, blocks in zip(layer_blocks, layer_blocks[1:]):
        offsets = np.cumsum([len(old[f"{name}.bias"]) for name in previous_blocks])
        selectors = dict(zip(previous_blocks, np.split(np.eye(offsets[-1], dtype=np.float32), offsets[:-1])))
        weights = [
            selectors[name]
            if name in selectors
            else old[f"{name}.weight"].T @ np.vstack([selectors[block] for block in block_inputs[name]])
            for name in blocks
        ]
        biases = [old[f"{name}.bias"] * (name not in selectors) for name in blocks]
        layers.append((np.vstack(weights), np.concatenate(biases)))

    # For each depth, format 1 had a stop output for each node of the layer above, and then an output for each node.
    old_outputs = [
        (node, is_stop)
        for depth in depths
        for is_stop in (True, False)
        for node in np.flatnonzero(ontology.layers == depth - is_stop)
    ]
    nodes, parent_nodes = build_output_nodes(ontology, sources)
    rows = [old_outputs.index(output) for output in zip(nodes, nodes == parent_nodes)]
    is_trained = (nodes != parent_nodes) | (objective == "mixture")  # classification never trained the stop outputs
    weight, bias = layers.pop()
    layers.append((weight[rows] * is_trained[:, None], bias[rows] * is_trained))
    return {
        f"layers.{index}.{name}": array.astype(np.float32)
        for index, layer in enumerate(layers)
        for name, array in zip(("weight", "bias"), layer)
    }
