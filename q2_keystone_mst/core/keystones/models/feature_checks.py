"""Checks of the feature IDs that users give against those that a model knows."""

from collections.abc import Sequence
from difflib import get_close_matches

import pandas as pd

from ...errors import InputError, format_count, format_ids
from ..communities import Communities
from .model import HabitatModel

_MAX_SUGGESTED_IDS = 5
# Ratios of matching characters.
_SUGGESTION_SIMILARITY_THRESHOLD = 0.5
_TYPO_SIMILARITY_THRESHOLD = 0.75


def check_known_ids(ids: Sequence[str], known_ids: pd.Index, source: str) -> None:
    """Raise, with suggestions, if any of `ids` is not in `known_ids`. `source` names the input that had them."""
    unknown_ids = [feature_id for feature_id in ids if feature_id not in known_ids]
    if not unknown_ids:
        return
    suggestions = "".join(
        f"For {feature_id!r}, did you mean {' or '.join(map(repr, matches))}? "
        for feature_id in unknown_ids[:_MAX_SUGGESTED_IDS]
        if (matches := _suggest_ids(feature_id, known_ids))
    )
    raise InputError(
        f"{source} has features that the model doesn't know: {format_ids(unknown_ids)}. {suggestions}"
        f"Use the model's IDs, such as {format_ids(known_ids, 3)}, or leave the others out."
    )


def check_known_features(model: HabitatModel, communities: Communities) -> None:
    """Raise if `model` knows no feature of some sample of `communities`."""
    is_known = communities.features.isin(model.features)
    if len(samples := communities.samples[communities.present @ is_known == 0]):
        communities.table.check_orientation(features=model.features)
        raise InputError(
            f"The model knows no feature of {format_count(samples, 'sample')}: {format_ids(samples)}. The table has "
            f"IDs such as {format_ids(communities.features[~is_known], 3)} and the model has "
            f"{format_ids(model.features, 3)}. Use the model's kind of feature IDs, or filter those samples out."
        )


def check_modeled_ids(ids: Sequence[str], model: HabitatModel, habitat: str, source: str) -> None:
    """Raise if any of `ids` is too rare to be in `model`, that of `habitat`. `source` names the input that had them."""
    if rare_ids := [feature_id for feature_id in ids if feature_id not in model.taxa]:
        raise InputError(
            f"The model{f' for {habitat!r}' if habitat else ''} has learnt nothing of {format_ids(rare_ids)} in "
            f"{source}. It models only the {len(model.taxa):,} named taxa that are in {model.fit.fewest_occurrences} "
            "or more of its samples. Leave those out, or fit it to more samples that have them or with a higher "
            "`max_taxa`."
        )


def check_misspelled_ids(features: pd.Index, model: HabitatModel) -> None:
    """Raise if any of `features` is probably a misspelling of an ID that `model` knows.

    New samples of a cohort always have unseen features, so similar IDs are suspect only if training had no rare ones.
    """
    unknown_ids = features.difference(model.features)
    if model.fit.designed:
        misspelled_ids = list(unknown_ids)
    elif not model.fit.rare_taxa:
        normalized = _normalize_ids(model.features)
        misspelled_ids = [
            feature_id
            for feature_id, query in zip(unknown_ids[:100], _normalize_ids(unknown_ids))
            if get_close_matches(query, normalized, cutoff=_TYPO_SIMILARITY_THRESHOLD)
        ]
    else:
        misspelled_ids = list(unknown_ids[unknown_ids.str.casefold().isin(model.features.str.casefold())])
    check_known_ids(misspelled_ids, model.features, "The table")


def _normalize_ids(ids: pd.Index) -> pd.Index:
    return ids.str.casefold().str.replace("_", " ").str.strip()


def _suggest_ids(feature_id: str, known_ids: pd.Index) -> list[str]:
    """Return up to three of `known_ids`: lineages that contain `feature_id`, and then IDs with a similar spelling."""
    normalized = _normalize_ids(known_ids)
    query = _normalize_ids(pd.Index([feature_id]))[0]
    containing = sorted(normalized[normalized.str.contains(query, regex=False)], key=len) if query else []
    similar = get_close_matches(query, normalized, cutoff=_SUGGESTION_SIMILARITY_THRESHOLD)
    return [known_ids[normalized == match][0] for match in list(dict.fromkeys(containing + similar))[:3]]
