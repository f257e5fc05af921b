"""The plugin's registration. It must not import torch, which would slow the start of every `qiime` command."""

from qiime2.core import exceptions
from qiime2.plugin import Plugin

from . import __version__, actions, types
from .actions.citations import DKI, ONN4MST
from .core.notices import set_warning_category

# From 2026 on, `qiime` prints this category without --verbose.
set_warning_category(getattr(exceptions, "RachisWarning", UserWarning))

plugin = Plugin(
    name="keystone-mst",
    version=__version__,
    website="https://library.qiime2.org",
    package="q2_keystone_mst",
    short_description="Keystone taxa and microbial source tracking.",
    description=(
        "Finds the taxa that hold a community together, by learning its assembly rules and removing each taxon in "
        "silico (DKI), and tracks where samples came from at each layer of a biome ontology (ONN4MST)."
    ),
    citations=[DKI, ONN4MST],
)

for module in (*types.MODULES, *actions.MODULES):
    module.register(plugin)
