"""The versions and references that end a report's methods paragraph."""

from importlib import metadata

from .. import __version__

_REFERENCES = {
    "Austin et al. 2023": "Nat Biotechnol 41:1820. doi:10.1038/s41587-023-01696-w",
    "Benjamini and Hochberg 1995": "J R Stat Soc B 57:289. doi:10.1111/j.2517-6161.1995.tb02031.x",
    "Davis et al. 2018": "Microbiome 6:226. doi:10.1186/s40168-018-0605-2",
    "Dempster et al. 1977": "J R Stat Soc B 39:1. doi:10.1111/j.2517-6161.1977.tb01600.x",
    "Lozupone et al. 2007": "Appl Environ Microbiol 73:1576. doi:10.1128/AEM.01996-06",
    "Mitchell and Beauchamp 1988": "J Am Stat Assoc 83:1023. doi:10.1080/01621459.1988.10478694",
    "Rumelhart et al. 1986": "Nature 323:533. doi:10.1038/323533a0",
    "Stein et al. 2013": "PLoS Comput Biol 9:e1003388. doi:10.1371/journal.pcbi.1003388",
    "Wang et al. 2024": "Nat Ecol Evol 8:22. doi:10.1038/s41559-023-02250-2",
    "Zha et al. 2022": "Genome Med 14:43. doi:10.1186/s13073-022-01047-5",
}
_DISTRIBUTIONS = {"QIIME 2": ("rachis", "qiime2"), "PyTorch": ("torch",), "NumPy": ("numpy",)}


def format_methods(sentences: list[str]) -> list[str]:
    """Complete a methods paragraph with software versions and references.

    Parameters
    ----------
    sentences : list of str

    Returns
    -------
    list of str
        The paragraph, followed by an entry for each work that it cites.
    """
    versions = []
    for label, names in _DISTRIBUTIONS.items():
        installed = (distribution for name in names for distribution in metadata.distributions(name=name))
        if distribution := next(installed, None):
            versions.append(f"{label} {distribution.version}")
    software = f"Results were reported by q2-keystone-mst {__version__} ({', '.join(versions)})."
    paragraph = " ".join([*sentences, software])
    return [paragraph, *(f"{key}. {source}" for key, source in _REFERENCES.items() if key in paragraph)]
