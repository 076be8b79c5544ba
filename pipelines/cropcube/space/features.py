"""Reading the features of any vector file."""

import json
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.store.inputs import on_disk
from cropcube_catalog.paths import AnyPath

MAX_UNPACKED = 4 * 2**30  # a shapefile's two large parts end at 2 GiB each
_ZIPPED = (".geojson", ".gpkg", ".fgb", ".kml", ".gml")
_NOT_TEXT = "{} is not {} text; name its encoding with the encoding option, such as gbk or cp1252"


@dataclass(frozen=True, eq=False)
class Features:
    path: AnyPath
    shapes: NDArray[np.object_]
    crs: str | None
    fields: dict[str, NDArray[Any]]
    garbled: frozenset[str]  # fields in an encoding that nobody named, which matters only if used

    def column(self, name: str) -> NDArray[Any]:
        """A field, named in any letter case. Raises InputError."""
        found = next((each for each in self.fields if each.casefold() == name.casefold()), None)
        if found in self.garbled or (found is None and not all(map(str.isascii, self.garbled))):
            raise InputError(_NOT_TEXT.format(self.path, "UTF-8"))
        if found is None:
            raise InputError(f"{self.path} has no field {name!r}; it has {', '.join(self.fields)}")
        return self.fields[found]


def read_features(
    path: AnyPath, *, layer: str | None = None, where: str | None = None, encoding: str = "utf-8"
) -> Features:
    """One layer of a vector file. `encoding` is for a file that does not name its own."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    # Rings that are open or hold no numbers are repaired or refused later, without GDAL's warning.
    quiet = warnings.catch_warnings(action="ignore", category=RuntimeWarning)
    with on_disk(path) as file, _source(file) as source, quiet:
        try:
            layers = [name for name, kind in pyogrio.list_layers(source) if kind]
            if layer is None and len(layers) > 1:
                listed = ", ".join(layers)
                raise InputError(f"{path} has the layers {listed}; choose one with `layer`")
            meta, _, wkb, columns = pyogrio.raw.read(
                source,
                layer=layer or next(iter(layers), None),
                where=where,
                force_2d=True,
                encoding=None if encoding == "utf-8" else encoding,
            )
        except UnicodeDecodeError:
            raise InputError(_NOT_TEXT.format(path, encoding)) from None
        except (DataSourceError, DataLayerError, ValueError, LookupError) as error:
            raise InputError(f"{path} cannot be read: {error}") from None
        shapes = np.asarray(shapely.from_wkb([] if wkb is None else wkb, on_invalid="fix"), object)
    fields, garbled = {}, set()
    is_unnamed = encoding == "utf-8" and meta["encoding"] == "ISO-8859-1"  # GDAL's guess
    for name, values in zip(meta["fields"], columns, strict=True):
        try:
            key, texts = (_as_utf8(name), _as_utf8(values)) if is_unnamed else (name, values)
            fields[key] = texts
        except UnicodeError:
            fields[name] = values
            garbled.add(name)
    return Features(path, shapes, meta["crs"], fields, frozenset(garbled))


def _as_utf8(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.frompyfunc(_as_utf8, 1, 1)(value)
    return value.encode("latin-1").decode() if isinstance(value, str) else value


@contextmanager
def _source(path: Path) -> Iterator[str | Path]:
    """The name under which pyogrio finds the features."""
    if path.suffix.lower() in (".geojson", ".json"):
        _check_types(path)
    if path.suffix.lower() in (".zip", ".kmz") and zipfile.is_zipfile(path):
        yield _inside(path)
    elif "!" in str(path):  # which pyogrio takes for the end of an archive's name
        with tempfile.TemporaryDirectory() as folder:
            for part in (each for each in path.parent.iterdir() if each.stem == path.stem):
                Path(folder, part.name.replace("!", "_")).symlink_to(part.absolute())
            yield Path(folder, path.name.replace("!", "_"))
    else:
        yield path


def _check_types(path: Path) -> None:
    """GDAL passes over a GeoJSON feature whose type is misspelt, and says nothing."""
    content = path.read_bytes()
    if content.count(b'"geometry"') <= content.count(b'"Feature"'):
        return
    try:
        document = json.loads(content)
        features = document["features"] if document["type"] == "FeatureCollection" else ()
        kinds = [feature.get("type") for feature in features]
    except (ValueError, LookupError, TypeError, AttributeError):
        return  # another format, or damage that GDAL does report
    for number, kind in enumerate(kinds, 1):
        if kind != "Feature":
            raise InputError(f'feature {number} of {path} has the type {kind!r}; write "Feature"')


def _inside(path: Path) -> str | Path:
    """GDAL looks only at the top of a zip file, and people zip the folder."""
    with zipfile.ZipFile(path) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_UNPACKED:
            raise InputError(
                f"{path} unpacks to {size / 2**30:.1f} GiB, over the limit of "
                f"{MAX_UNPACKED >> 30} GiB; unpack it, or export just the features that you need"
            )
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    found = {name.rpartition("/")[0] for name in names if name.lower().endswith(".shp")}
    found = found or {name for name in names if name.lower().endswith(_ZIPPED)}
    if len(found) > 1:
        raise InputError(f"{path} holds {', '.join(sorted(found))}; unpack it, and name one")
    return f"/vsizip/{path}/{found.pop()}" if found else path
