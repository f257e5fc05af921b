"""The table of keystone methods. Free of torch, so that the plugin loads quickly.

A new network is a `CompositionNetwork` in networks/ and an entry in `METHODS`. Any other method is a `KeystoneMethod`
in methods/ and an entry.
"""

from dataclasses import dataclass

Axes = tuple[str, str]  # of a stored array, after the leading axis of ensemble members
STEADY_STATE = "steady-state"
CNODE2 = "cnode2"
MLP = "mlp"
LOG_LINEAR = "log-linear"
AVERAGE = "average"
NO_INTERACTIONS = "no-interactions"
AVERAGED_METHODS = (STEADY_STATE, CNODE2, MLP)
# The keys of two stored arrays.
COVARIATE_WEIGHTS = "covariates"  # (n_members, n_terms, n_taxa), added to any network's log abundances
MODEL_WEIGHTS = "blend"  # (n_members, 1, n_networks), of an average


@dataclass(frozen=True)
class MethodInfo:
    """What the plugin knows of a method without importing it."""

    name: str
    label: str  # in reports and help
    description: str  # in a methods paragraph
    axes: dict[str, Axes]  # of its stored arrays
    network: str = ""  # "module:Class" in networks/, if it is a single network
    implementation: str = "network:NetworkMethod"  # "module:Class" in methods/
    components: tuple[str, ...] = ()  # the networks that it trains, if it is not one itself
    starts_from_observed: bool = False  # whether removals start from the observed sample, and not a prediction
    held_out_note: str = ""  # on how to read its held-out error

    @property
    def networks(self) -> tuple[str, ...]:
        """The networks that it trains."""
        return self.components or (self.name,)

    @property
    def is_average(self) -> bool:
        """Whether it averages several networks."""
        return len(self.networks) > 1

    @property
    def composition_method(self) -> str:
        """The method that predicts a composition from presence."""
        return self.name if self.is_average else self.networks[0]


_NETWORKS = (
    MethodInfo(
        CNODE2,
        "cNODE2",
        "the neural ordinary differential equation cNODE2 (Wang et al. 2024)",
        {"interactions": ("taxa", "taxa")},
        "cnode:Cnode",
    ),
    MethodInfo(
        STEADY_STATE,
        "steady state",
        "the steady state of a generalised Lotka-Volterra model (Stein et al. 2013)",
        {"interactions": ("taxa", "taxa"), "growth": ("one", "taxa"), "start": ("one", "taxa")},
        "steady_state:SteadyState",
    ),
    MethodInfo(
        MLP,
        "perceptron",
        "a perceptron with one hidden layer (Rumelhart et al. 1986)",
        {
            "input": ("taxa", "hidden"),
            "input_bias": ("one", "hidden"),
            "output": ("hidden", "taxa"),
            "output_bias": ("one", "taxa"),
        },
        "mlp:Mlp",
    ),
    MethodInfo(
        NO_INTERACTIONS,
        "no interactions",
        "a model with no interactions",
        {"intercepts": ("one", "taxa")},
        "intercepts:Intercepts",
    ),
)
METHODS = {info.name: info for info in _NETWORKS}
METHODS[LOG_LINEAR] = MethodInfo(
    LOG_LINEAR,
    "log-linear",
    "a regression of each taxon's log abundance on the others' presence, with empirical Bayes spike-and-slab "
    "priors (Mitchell and Beauchamp 1988)",
    {"effects": ("taxa", "taxa")},
    implementation="log_linear:LogLinearMethod",
    components=(MLP,),
    starts_from_observed=True,
    held_out_note=" That error doesn't judge the log-linear removals, which the perceptron takes no part in.",
)
METHODS[AVERAGE] = MethodInfo(
    AVERAGE,
    "average of three",
    "a weighted average of {}, {} and {}".format(*(METHODS[name].description for name in AVERAGED_METHODS)),
    {f"{name}.{key}": axes for name in AVERAGED_METHODS for key, axes in METHODS[name].axes.items()}
    | {MODEL_WEIGHTS: ("one", "networks")},
    implementation="network:AverageMethod",
    components=AVERAGED_METHODS,
    held_out_note=" That error is of the best of the three.",
)
# Only `auto` selects the average, and the model with no interactions is only a baseline.
METHOD_CHOICES = ("auto", *(name for name in METHODS if name not in (AVERAGE, NO_INTERACTIONS)))
