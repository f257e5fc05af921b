"""Merging of indistinguishable sources into one node, "A + B", under their lowest common ancestor."""

from os.path import commonprefix

import pandas as pd

from ..ontology.tree import get_parent_path


def build_joint_path(paths: list[str]) -> str:
    """Build the path of the node that replaces the indistinguishable sources at `paths`."""
    split_paths = [path.split(":") for path in paths]
    prefix = list(commonprefix(split_paths))  # type: ignore[arg-type]
    member_names = [names[-1] for names in split_paths]
    if len(set(member_names)) < len(member_names):
        member_names = [" / ".join(names[len(prefix) :]) for names in split_paths]
    return ":".join([*prefix, " + ".join(member_names)])


def merge_indistinguishable_sources(proportions: pd.DataFrame, groups: list[list[str]]) -> pd.DataFrame:
    """Move each group's proportion from its members' branches to its joint node.

    Parameters
    ----------
    proportions : DataFrame of shape (n_samples, n_nodes)
    groups : list of list of str
        The paths of each group's sources.

    Returns
    -------
    DataFrame of shape (n_samples, n_merged_nodes)
    """
    for paths in groups:
        joint_path = build_joint_path(paths)
        members = proportions[paths]
        is_removed = (proportions.columns + ":").str.startswith(tuple(path + ":" for path in paths))
        proportions = proportions.loc[:, ~is_removed].copy()
        for path in paths:
            ancestor = path
            while (ancestor := get_parent_path(ancestor)) != get_parent_path(joint_path):
                proportions[ancestor] = (proportions[ancestor] - members[path]).clip(lower=0)
        proportions[joint_path] = members.sum(axis=1)
    return proportions
