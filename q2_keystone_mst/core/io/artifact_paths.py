"""Location of a model's files in an exported or unzipped artifact."""

from pathlib import Path

from ..errors import InputError, format_ids


def find_model_directory(directory: str | Path) -> Path:
    """Find the directory that holds model.json.

    Parameters
    ----------
    directory : str or Path
        A saved model, an exported artifact, or an unzipped artifact, whose files are in `<uuid>/data`.

    Returns
    -------
    Path
    """
    root = Path(directory)
    for pattern in ("model.json", "data/model.json", "*/data/model.json"):
        paths = sorted(root.glob(pattern))
        if len(paths) > 1:
            raise InputError(f"{root} holds several models: {format_ids(paths)}. Give the directory of one.")
        if paths:
            return paths[0].parent
    raise InputError(
        f"{root} is not a directory with a model.json. Give a directory that `save` wrote. To load a .qza file, "
        "unzip it or run `qiime tools export` first."
    )
