"""Normalisation of taxon names across taxonomy databases.

Taxa are matched by name, because databases agree on a genus's name more often than on its ancestors.
"""

import re
from functools import cache, lru_cache
from pathlib import Path

from ...data.lineages import Field, parse_named_fields

# Words that form a name with a suffix, as in Subgroup_6. After any other word, a suffix marks a polyphyletic split.
_NUMBERED = "subgroup|group|clade|cluster|lineage|subsection|type|phylum|class|order|family|genus|species|taxon|strain"
_NUMBERED += "|feature|zotu|sotu|denovo|sequence|contig|unit"
# GTDB's letter suffixes, and the numeric suffixes of Greengenes2, SILVA and RDP.
_SPLIT = re.compile(rf"^(?!(?i:{_NUMBERED})[ _])(\[?[A-Z][a-z]{{3,}}\]?)(_[A-Z]{{1,2}})?([ _]\d+)?(?=$|[ _][a-z]{{2}})")
_AFFIXES = re.compile(r"^candidatus ?|^ca\. | sensu stricto.*| ?\(.*\)$|( marine| soil| gut)? (group|clade|lineage)$")
_PARENT_SCOPED_NAME = re.compile(r"(family|clade|subsection) ?[ivx]+[a-d]?|ucg-\d+")
_PROKARYOTIC_DOMAIN = re.compile(r"(?<![a-z])(bacteria|archaea)(?![a-z])", re.IGNORECASE)
ORGANELLES = ("chloroplast", "mitochondria")  # 16S databases name the taxa below these after their eukaryotic hosts


def has_prokaryotic_domain(lineage: str) -> bool:
    """Return whether `lineage` names the domain Bacteria or Archaea."""
    return _PROKARYOTIC_DOMAIN.search(lineage) is not None


@lru_cache(maxsize=2**16)
def parse_taxon_names(lineage: str) -> tuple[str, ...]:
    """Parse `lineage` into its distinct normalised taxon names, from the highest rank down."""
    names: list[str] = []
    parent = None
    for field in parse_named_fields(lineage):
        if _is_species(field, parent):
            name = _parse_species(field, _resolve_synonym(_normalize_name(parent.text)) if parent else "")
        else:
            name = _parse_higher_taxon(field, names[-1] if names else None)
        if name not in names:
            names.append(name)
        parent = field
    return tuple(names)


@cache
def _read_name_table(file_name: str) -> dict[str, str]:
    lines = Path(__file__).with_name(file_name).read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t") for line in lines if not line.startswith("#"))


@lru_cache(maxsize=2**16)
def _normalize_name(text: str) -> str:
    name = re.sub(r"[\[\]]", "", _SPLIT.sub(r"\1", text)).replace("_", " ").strip().lower()
    return _AFFIXES.sub("", name) or name


def _resolve_synonym(name: str) -> str:
    return _read_name_table("synonyms.tsv").get(name, name)


def _is_species(field: Field, parent: Field | None) -> bool:
    if field.rank or parent is None:
        return field.rank == "s"
    extends_parent = _normalize_name(field.text).startswith(_normalize_name(parent.text) + " ")
    is_epithet = bool(re.fullmatch("[a-z]{4,}", field.text)) and field.text != "mitochondria"
    return is_epithet or (extends_parent and not parent.text.endswith(("aceae", "ales")))


def _parse_species(field: Field, genus: str) -> str:
    """Build a binomial. Greengenes gives only the epithet, and GTDB may add a suffix to either word."""
    words = _normalize_name(re.sub(r"(?<=[a-z])_[A-Z]{1,2}(_\d+)?$", "", field.text)).split()
    if not words or field.text[0].islower():
        return " ".join([genus, *words]).strip()
    return " ".join([_resolve_synonym(words[0]), *words[1:]])


def _parse_higher_taxon(field: Field, parent_name: str | None) -> str:
    """Normalise a name above species rank, and qualify it by `parent_name` if it is ambiguous."""
    name = _normalize_name(field.text)
    if _PARENT_SCOPED_NAME.fullmatch(name) and parent_name is not None:
        return _resolve_synonym(f"{parent_name} {name}")
    name = _resolve_synonym(name)
    if valid_families := _read_name_table("homonyms.tsv").get(name):
        family = parent_name if parent_name and parent_name.endswith("aceae") else ""
        if family not in ("", *valid_families.split()) or field.text.startswith("["):
            return _resolve_synonym(f"{name} in {family or 'another family'}")
    return name
