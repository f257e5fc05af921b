"""The actions of source tracking. Each registration describes its action's inputs, parameters and outputs."""

from . import (
    attribution,
    decontamination,
    evaluation,
    identify_biomes,
    identify_sources,
    mixtures,
    models,
    plots,
    tracking,
)

MODULES = (
    identify_biomes,
    identify_sources,
    models,
    tracking,
    evaluation,
    attribution,
    decontamination,
    mixtures,
    plots,
)
