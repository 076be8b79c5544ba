"""The version of each stored format, and the JSON records that carry one.

Raise a version when an earlier release would misread the files. Readers go on accepting the earlier
versions, of which tests/formats keeps samples.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cropcube.errors import InputError
from cropcube_catalog.paths import AnyPath, write_bytes

Record = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """Whatever reads raises InputError for a newer version, unless the files are a mere cache."""

    version: int
    is_cache: bool = False
    is_compact: bool = False  # indenting takes several times as long

    def tagged(self, fields: Mapping[str, Any]) -> Record:
        return {"format": self.version, **fields}

    def is_newer(self, record: Mapping[str, Any]) -> bool:
        return isinstance(found := record.get("format"), int) and found > self.version

    def check(self, record: Mapping[str, Any], path: AnyPath) -> None:
        if self.is_newer(record):
            raise InputError(
                f"{path} has format {record['format']} and this version reads up to "
                f"{self.version}; upgrade cropcube"
            )

    def write(self, path: AnyPath, fields: Mapping[str, Any]) -> None:
        indent = None if self.is_compact else 1
        text = json.dumps(self.tagged(fields), ensure_ascii=self.is_compact, indent=indent)
        write_bytes(path, text.encode())

    def read(self, path: AnyPath) -> Record | None:
        """The fields that were written; None if the file is absent or holds no record."""
        record = _parsed(path)
        if not isinstance(record, dict) or (self.is_cache and self.is_newer(record)):
            return None
        self.check(record, path)
        record.pop("format", None)
        return record

    def made_from(self, path: AnyPath, fingerprint: str) -> Record | None:
        """A record's other fields, if its `fingerprint` is that of these inputs."""
        record = self.read(path)
        return record if record and record.pop("fingerprint", None) == fingerprint else None

    def read_store(self, path: AnyPath) -> Record | None:
        """A Zarr store's `cropcube` attribute; empty if it has none, and None with no store."""
        if (metadata := _parsed(path / "zarr.json")) is None:
            return None
        ours: Record = metadata.get("attributes", {}).get("cropcube", {})
        self.check(ours, path)
        return ours


def _parsed(path: AnyPath) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except ValueError:
        return {}


TILES = Format(1)  # cube, composite and map stores, with their tile markers
MAP = Format(1)  # the tag in COGs and mosaics, map.json, and the records of their files
ZONES = Format(1)
ROTATION = Format(1)
DESIGN = Format(1)
SCENES = Format(1, is_compact=True)
SEASON = Format(1)
EXPERIMENT = Format(1)
HISTOGRAMS = Format(1)  # the store and its summary
YIELDS = Format(1)  # the records of a folder of tables and figures
RUN = Format(1)
PREVIEWS = Format(1, is_cache=True)
PLACES = Format(1, is_cache=True)
CLAIM = Format(1, is_cache=True)  # without it, all of an output counts as the job's
