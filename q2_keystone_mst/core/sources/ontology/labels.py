"""Parsing of biome labels.

Labels are parsed jointly, because 'Root' may denote the ontology's root or a plant organ.
"""

import re
import unicodedata
from collections import Counter

import pandas as pd

ROOT = "root"
Names = tuple[str, ...]  # node names, from layer 2 downward

_ROOT_SEPARATOR = re.compile(r"\s*root\s*([:>;])", re.IGNORECASE)
_ARROW_SEPARATOR = re.compile(r" > (?![\s\d.+-]*\d)")  # excludes comparisons such as 'pH > 7'


def normalize_biome_name(text: str) -> str:
    """Replace the colon in a GOLD name such as 'Mammals: Human', because colons delimit paths."""
    return re.sub(r"\s*:\s+", " - ", text.strip())


def split_label(text: str) -> Names:
    """Split `root:A:B`, `root > A > B`, `A > B` or `A:B` into names, including the root's if present."""
    if match := _ROOT_SEPARATOR.match(text):
        parts = text.split(match[1])
    else:
        parts = _ARROW_SEPARATOR.split(text) if _ARROW_SEPARATOR.search(text) else text.split(":")
    return tuple(map(normalize_biome_name, parts))


def strip_root(labels: list[Names]) -> list[Names]:
    """Remove the root's name from the labels that start with it.

    Parameters
    ----------
    labels : list of tuple of str
        Results of `split_label`. Unless every label starts with 'root' in some letter case, a capitalised first name
        is a biome, and so is a lone 'root' if no other label starts with 'root:'.

    Returns
    -------
    list of tuple of str
    """
    all_rooted = all(names[0].lower() == ROOT for names in labels)
    any_rooted = any(names[0] == ROOT and len(names) > 1 for names in labels)

    def is_rooted(names: Names) -> bool:
        return all_rooted or (names[0] == ROOT if len(names) > 1 else any_rooted and names[0].lower() == ROOT)

    return [names[1:] if is_rooted(names) else names for names in labels]


def format_cell(cell: object) -> str:
    """Convert a metadata value to text. Floats have no trailing zeros, and a missing value is empty."""
    if pd.isna(cell):
        return ""
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def fold_text(text: str) -> str:
    """Normalise the letter case, whitespace and Unicode form of `text`."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def merge_spellings(labels: list[Names]) -> list[Names]:
    """Replace each name with its most frequent spelling under the same parent.

    Parameters
    ----------
    labels : list of tuple of str
        One label for each sample. Names with the same `fold_text` are spellings of one name.

    Returns
    -------
    list of tuple of str
        Ties go to the spelling that sorts first.
    """
    label_counts = Counter(labels)
    keys = {names: [tuple(map(fold_text, names[: index + 1])) for index in range(len(names))] for names in label_counts}
    spelling_counts: Counter[tuple[Names, str]] = Counter()
    for names, count in label_counts.items():
        spelling_counts.update(dict.fromkeys(zip(keys[names], names), count))
    spellings = dict(sorted(sorted(spelling_counts, reverse=True), key=spelling_counts.__getitem__))
    return [tuple(spellings[key] for key in keys[names]) for names in labels]
