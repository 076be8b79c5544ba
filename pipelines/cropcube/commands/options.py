"""Arguments that several commands take, as people type them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cropcube.errors import InputError
from cropcube.job.periods import parse_season
from cropcube.store.inputs import check_folders
from cropcube_catalog.paths import AnyPath, is_bucket, path_of
from cropcube_models.classes import ClassScheme, codes_in, custom_scheme, scheme_named

Paths = str | Path | Sequence[str | Path]
Periods = str | Sequence[Sequence[str]]


def path_list(paths: Paths) -> list[Path]:
    listed = [paths] if isinstance(paths, str | Path) else paths
    found = [Path(path).expanduser().absolute() for path in listed]
    for path in found:
        check_folders(path)
    return found


def located(name: str | AnyPath) -> AnyPath:
    return path_of(name) if is_bucket(name) else path_list(str(name))[0]


def dated(periods: Periods | None) -> list[tuple[str, str]] | None:
    """MM-DD pairs, from pairs or from text such as `04-01/06-20,07-01/10-15` or `05-27,08-10`."""
    if periods is None:
        return None
    if isinstance(periods, str):
        spans = (re.split(r"/|:|\.\.| to ", span) for span in re.split(r"[,;]", periods))
        periods = [days * 2 if len(days) == 1 else days for days in spans]
    # A raster's dates are often at hand in full, and its year is no part of a model's inputs.
    pairs = [[re.sub(r"^\s*\d{4}-", "", day) for day in pair] for pair in periods]
    try:
        return [(str(start), str(end)) for start, end in parse_season(pairs)]
    except ValueError as error:
        raise InputError(f"periods (such as 04-01/06-20,07-01/10-15): {error}") from None


def class_scheme(classes: str | Mapping[str, Sequence[int]]) -> ClassScheme:
    """A built-in scheme, or one such as `corn=1,wheat=22+23+24,other=` (empty takes the rest).

    A code may be a colour, as in `cropland=#00ff00`.
    """
    if not isinstance(classes, str):
        return custom_scheme(classes)
    if "=" not in classes:
        return scheme_named(classes.strip().lower())
    try:
        pairs = [part.split("=") for part in classes.split(",")]
        codes = {name.strip(): codes_in(text) for name, text in pairs}
    except ValueError:
        raise InputError(
            f"write classes as in corn=1,wheat=22+23+24,other= (not {classes})"
        ) from None
    return custom_scheme(codes)


def weights_named(weights: str | Path | None) -> str | None:
    """A file's absolute path, or else a name as it was given."""
    if not weights:
        return None
    (path,) = path_list(weights)
    return str(path) if path.is_file() or path.suffix == ".safetensors" else str(weights)
