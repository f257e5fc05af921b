"""Chart colors. Each main branch of the biome ontology has a color-blind-safe hue, and its descendants shades of it."""

import colorsys

import numpy as np

from ..core.sources.ontology.tree import Ontology

PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#000000"]
UNKNOWN_COLOR = "#b3b8bf"
OTHER_COLOR = "#4a3b2a"
STATUS_COLORS = {"yes": PALETTE[1], "no": "#8795a6", "untestable": PALETTE[5], "untested": PALETTE[5]}
# Steepest near 0, where most values are.
HEATMAP_SCALE = [(0, "#e9f1f8"), (0.12, "#9cc8e3"), (0.45, "#1f6fb0"), (1, "#08264f")]
# Okabe and Ito's palette, then Tol's. Gray is reserved for Unknown.
_BRANCH_COLORS = [*PALETTE[:6], "#F0E442", "#332288", "#882255", "#999933", "#44AA99", "#AA4499"]
_LIGHTNESS_CYCLE = (0.36, 0.68, 0.22, 0.52, 0.82)


def get_biome_colors(ontology: Ontology) -> list[str]:
    """Assign a color to each node, so that adjacent leaves differ in lightness.

    Parameters
    ----------
    ontology : Ontology

    Returns
    -------
    list of str of length n_nodes
        Hex colors. A node between a main branch and the leaves has its first leaf's color, so the colors within a
        layer are distinct.
    """
    layer_sizes = np.bincount(ontology.layers)
    branch_layer = next((layer for layer in range(2, len(layer_sizes)) if layer_sizes[layer] > 1), 2)
    branches = ontology.ancestry[:, ontology.layers == branch_layer].argmax(axis=1)
    leaves = np.array([node for node in ontology.paths.argsort() if node not in ontology.parents])
    colors = []
    for node, branch in enumerate(branches):
        palette_cycle, color_index = divmod(branch, len(_BRANCH_COLORS))
        rgb = [channel / 255 for channel in bytes.fromhex(_BRANCH_COLORS[color_index][1:])]
        hue, lightness, saturation = colorsys.rgb_to_hls(*rgb)
        branch_leaves = leaves[branches[leaves] == branch]
        is_descendant = ontology.ancestry[branch_leaves, node]
        if palette_cycle or not is_descendant.all():
            leaf_index = int(is_descendant.argmax())
            hue += (leaf_index / max(len(branch_leaves) - 1, 1) - 0.4) * min(0.13, 0.03 * len(branch_leaves))
            lightness = _LIGHTNESS_CYCLE[(leaf_index + palette_cycle) % len(_LIGHTNESS_CYCLE)]
            saturation = min(saturation, 0.75)
        channels = colorsys.hls_to_rgb(hue % 1, lightness, saturation)
        colors.append("#" + bytes(round(255 * channel) for channel in channels).hex())
    return ["#ffffff", *colors[1:]]
