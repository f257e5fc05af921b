"""Actions that find keystone taxa."""

from . import (
    assembly,
    comparison,
    functions,
    identify_keystones,
    interactions,
    keystoneness,
    plots,
    prediction,
    simulation,
    tasks,
    validation,
)

MODULES = (
    identify_keystones,
    assembly,
    keystoneness,
    interactions,
    prediction,
    functions,
    comparison,
    validation,
    simulation,
    plots,
    tasks,
)
