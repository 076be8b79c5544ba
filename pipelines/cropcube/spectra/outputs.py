"""Making sure, before any work, that an output replaces nothing but an earlier one."""

from contextlib import suppress
from pathlib import Path

from cropcube.errors import InputError
from cropcube.store.inputs import check_folders
from cropcube.tables.read import read_table
from cropcube.tables.write import check_suffix
from cropcube_models.spectra.model import FORMAT_VERSION, SPEC_FILE, WEIGHTS_FILE
from cropcube_models.versions import refuse_newer

PLOT_MARK = "cropcube spectra bands"  # in a plot's metadata
_EXISTS = "{} exists; name another file, or allow overwriting (never within an input folder)"


def check_model_folder(folder: Path) -> None:
    check_folders(folder)
    refuse_newer(folder / SPEC_FILE, FORMAT_VERSION)
    if folder.exists() and (
        not folder.is_dir()
        or {path.name for path in folder.iterdir()} - {SPEC_FILE, WEIGHTS_FILE, ".DS_Store"}
    ):
        raise InputError(f"{folder} exists and is not a spectra model; name a new folder")


def check_table(path: Path, source: Path, overwrite: bool, *own_columns: str) -> None:
    """A table with all of `own_columns` counts as an earlier output."""
    check_suffix(path)
    if _is_free(path, source, overwrite):
        return
    with suppress(InputError):
        if own_columns and set(own_columns) <= set(read_table(path).frame.columns):
            return
    raise InputError(_EXISTS.format(path))


def check_plot(path: Path, source: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or path.is_dir():
        raise InputError(f"{path} cannot hold a plot; name a .png, .svg or .pdf file")
    if not _is_free(path, source, overwrite) and PLOT_MARK.encode() not in path.read_bytes():
        raise InputError(_EXISTS.format(path))


def is_within(path: Path, folder: Path) -> bool:
    return folder.resolve() in path.resolve().parents


def _is_free(path: Path, source: Path, overwrite: bool) -> bool:
    check_folders(path)
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"{path} is the input; name another file to write")
    # A file in an input folder may be one of the inputs.
    overwrite = overwrite and not is_within(path, source)
    return overwrite or not path.exists() or not path.stat().st_size
