"""The plugin's actions.

An action's arguments are documented in its registration, which is its help text. Modules of the core that import
torch are imported only when an action runs.
"""

from . import keystones, sources, tracing

MODULES = (*keystones.MODULES, *sources.MODULES, tracing)
