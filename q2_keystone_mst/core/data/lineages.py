"""Parsing of taxonomic lineages in the formats of different reference databases."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import check_ids_present


class Field(NamedTuple):
    """One rank of a lineage."""

    text: str  # the name, without its rank prefix
    rank: str  # a prefix letter, or "" if the field has no prefix


_PREFIX = re.compile(r"^(?:D_(\d+)__|(sk|sh|[a-z])__|(sk|[dkpcofgst])_(?=[A-Z\[]|$))")
_SILVA_132_RANKS = "dpcofgs"
# Matched against a whole name in lower case, with spaces for underscores.
_PLACEHOLDER = re.compile(
    r"""|na|n/a|none|other|root|undefined|unassigned|ambiguous\ taxa|norank.*|no\ rank.*
    |(unknown|uncultured|unidentified).*|.*unclassified.*|.*metagenome|.*incertae\ sedis.*
    |(.*\ )?spp?\.?                                 # UNITE's Mortierella_sp
    |(.*\ )?(bacterium|archaeon|organism)
    |(human|mouse|rat|pig|swine|chicken|termite)\ (gut|oral|f[ae]+cal)   # SILVA's species, from a sample title
    """,
    re.VERBOSE,
)
# PR2, mothur and EPI2ME fill an unnamed rank with the parent's name and this suffix.
_PADDING = re.compile(r"_(X+|ph|cl|or|fa|ge|none)$")
_RANK_PREFIX = r"(?:(?:sk|[a-z]|D_\d+)?__|[a-z]_)?"
_UNASSIGNED_NAME = r"(?:unclassified|unknown|unassigned|unmapped|unidentified|no[ _](?:blast[ _])?hits?)"
_UNASSIGNED_FIELD = rf"{_RANK_PREFIX}{_UNASSIGNED_NAME}(?:[ _]{_UNASSIGNED_NAME})*(?:\(\d+\))?"
_EMPTY_FIELD = rf"{_RANK_PREFIX}(?:root|other|none|na)?"
# One unassigned field, or several fields of which none names a taxon. A lone ID such as 'NA' may be a taxon.
_UNASSIGNED = re.compile(
    rf"{_UNASSIGNED_FIELD}|(?:(?:{_UNASSIGNED_FIELD}|{_EMPTY_FIELD})[;|] ?)+(?:{_UNASSIGNED_FIELD}|{_EMPTY_FIELD})",
    re.IGNORECASE,
)
# A separator, a rank prefix, or a domain with the single underscore of Kraken 1 and KrakenTools.
_LINEAGE = re.compile(r"[;|]|^(sk|[a-z])__|^[dk]_(Bacteria|Archaea|Eukaryota|Viruses|Viroids|Fungi)$")
# Unicode space separators become a space, and zero-width characters are deleted.
_SPACE_TRANSLATION = str.maketrans(
    dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
    | dict.fromkeys([0xAD, 0x200B, 0x2060, 0xFEFF], "")
)
# Nearly every lineage has one of these, and some databases omit them.
_DOMAINS = ("bacteria", "archaea", "eukaryota", "eukarya", "cellular organisms")


def normalize_spaces(text: str) -> str:
    """Replace no-break and other Unicode spaces in `text` with ASCII spaces, and delete zero-width characters."""
    return text if text.isascii() else text.translate(_SPACE_TRANSLATION)


@lru_cache(maxsize=2**16)
def _parse_field(raw_text: str) -> Field | None:
    """Parse one rank of a lineage, or return None if it is a placeholder."""
    text = unicodedata.normalize("NFC", normalize_spaces(raw_text))
    text = re.sub(r"\(\d+(\.\d+)?\)$", "", text.strip().replace('"', ""))  # mothur's bootstrap values
    rank = ""
    if prefix := _PREFIX.match(text):
        rank = prefix[2] or prefix[3] or _SILVA_132_RANKS[int(prefix[1]) : int(prefix[1]) + 1]
        text = text[prefix.end() :].strip()
    # UNITE's species hypotheses are accession numbers, and change with each release.
    if rank == "sh" or _PLACEHOLDER.fullmatch(_format_name(text).lower()):
        return None
    return Field(text, rank)


def _format_name(text: str) -> str:
    return text.replace("_", " ").strip()


def _parse_fields(lineage: str) -> list[Field]:
    fields: list[Field] = []
    for field in filter(None, map(_parse_field, re.split(r"[;|]", lineage))):
        if not fields or _PADDING.sub("", field.text) != fields[-1].text:
            fields.append(field)
    return fields


def is_placeholder(name: str) -> bool:
    """Return whether `name` stands for unnamed taxa, as `uncultured` and `Other` do."""
    return _parse_field(name) is None


def parse_named_fields(lineage: str) -> list[Field]:
    """Parse the ranks of `lineage` below the domain, omitting placeholders such as `uncultured`."""
    return [field for field in _parse_fields(lineage) if _format_name(field.text).lower() not in _DOMAINS]


def is_unassigned(features: pd.Index) -> np.ndarray:
    """Find the features that represent unassigned reads, such as MetaPhlAn's UNCLASSIFIED.

    Parameters
    ----------
    features : Index of shape (n_features,)

    Returns
    -------
    ndarray of bool, of shape (n_features,)
    """
    return np.array([bool(_UNASSIGNED.fullmatch(name)) for name in features.astype(str)], bool)


def get_lineages(features: pd.Index, taxonomy: pd.Series | None) -> list[str]:
    """Look up each feature's lineage.

    Parameters
    ----------
    features : Index of shape (n_features,)
    taxonomy : Series or None
        Lineages by feature ID, which must cover `features`. If None, IDs that are lineages are used.

    Returns
    -------
    list of str, of length n_features
        An empty string for a feature without a lineage.
    """
    if taxonomy is None:
        return [name if _LINEAGE.search(name) else "" for name in features]
    check_ids_present(features, taxonomy.index, "feature", "the taxonomy")
    return list(taxonomy[features].fillna(""))


def _get_available_lineages(features: pd.Index, taxonomy: pd.Series | None) -> pd.Series:
    """Look up lineages in a taxonomy that may be incomplete, falling back to the IDs."""
    id_lineages = pd.Series(get_lineages(features, None), features, dtype=object)
    return id_lineages if taxonomy is None else taxonomy.reindex(features).fillna(id_lineages)


def get_genera(features: pd.Index, taxonomy: pd.Series | None) -> pd.Series:
    """Look up each feature's genus.

    Parameters
    ----------
    features : Index of shape (n_features,)
    taxonomy : Series or None
        Lineages by feature ID. It may be incomplete.

    Returns
    -------
    Series of str, of shape (n_features,)
        An empty string where the lineage has no field with a genus prefix.
    """

    def get_genus(lineage: str) -> str:
        return next((field.text for field in _parse_fields(lineage) if field.rank == "g"), "")

    return _get_available_lineages(features, taxonomy).map(get_genus)


def get_taxon_labels(features: pd.Index, taxonomy: pd.Series | None) -> pd.Series:
    """Look up each feature's lowest named taxon.

    Parameters
    ----------
    features : Index of shape (n_features,)
    taxonomy : Series or None
        Lineages by feature ID. It may be incomplete.

    Returns
    -------
    Series of str, of shape (n_features,)
        The feature's ID where it has no named taxon.
    """
    lineages = _get_available_lineages(features, taxonomy)
    names = lineages.map({lineage: _get_lowest_name(lineage) for lineage in lineages.unique()}).astype(object)
    return names.where(names != "", features.to_series())


def get_display_names(features: pd.Index, taxonomy: pd.Series | None) -> pd.Series:
    """Return the result of `get_taxon_labels`, with a prefix of the feature ID appended to duplicate labels."""
    labels = get_taxon_labels(features, taxonomy)
    names = labels.mask(labels.duplicated(keep=False), labels + " (" + features.str[:8] + ")")
    return names.mask(names.duplicated(keep=False), labels + " (" + features + ")")


def _get_lowest_name(lineage: str) -> str:
    fields = parse_named_fields(lineage) or _parse_fields(lineage)
    names = [_format_name(field.text) for field in fields]
    if len(names) > 1 and fields[-1].rank in ("s", "") and names[-1].isalpha() and names[-1].islower():
        return " ".join(names[-2:])  # a species epithet needs its genus
    return names[-1] if names else ""
