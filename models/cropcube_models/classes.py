"""Class schemes: how the codes of a label raster become the classes of a map."""

import colorsys
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cropcube_models.errors import ModelError

MAX_CLASSES = 255  # maps are uint8, and 0 is no data
UNCODED = -(2**31)  # plus its number, the code of a class that is known only by name
COLOURED = 2**24  # plus 0xrrggbb, the code of a colour in a label picture; a grey is its level
_TABLE_SIZE = 2**16

# The crops have the colours of the Cropland Data Layer, which analysts know by heart.
_COLORS = {"corn": "#ffd400", "soybean": "#267300", "rice": "#00a9e6", "other": "#d9d9d9"}


@dataclass(frozen=True)
class MapClass:
    """One class of a map. With no `codes`, it takes every code that nothing else claims."""

    name: str
    color: str
    codes: tuple[int, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ModelError("A class has no name; give every class one.")
        if not re.fullmatch(r"#[0-9a-fA-F]{6}", self.color):
            raise ModelError(
                f"Class '{self.name}' has the colour {self.color!r}; write it as '#rrggbb'."
            )


@dataclass(frozen=True)
class ClassScheme:
    """Classes in map order, counting from 1, and the codes that mean "no label"."""

    name: str
    classes: tuple[MapClass, ...]
    ignore: tuple[int, ...]

    def __post_init__(self) -> None:
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise ModelError(
                f"A class scheme needs 2 to {MAX_CLASSES} classes, not {len(self.classes)}; "
                "a class with an empty list of codes takes all the other codes."
            )
        repeated = [name for name in self.names if self.names.count(name) > 1]
        if repeated:
            raise ModelError(f"Two classes are named '{repeated[0]}'; rename one.")
        rest = [item.name for item in self.classes if not item.codes]
        if len(rest) > 1:
            raise ModelError(
                f"Classes '{rest[0]}' and '{rest[1]}' both have no codes, but only one class can "
                "take all the other codes; list the codes of one of them."
            )
        owners = dict.fromkeys(self.ignore, "the ignored codes")
        for item in self.classes:
            owner = f"class '{item.name}'"
            for code in item.codes:
                if owners.setdefault(code, owner) != owner:
                    raise ModelError(
                        f"Code {code} is in both {owners[code]} and {owner}; remove it from one."
                    )

    @property
    def names(self) -> tuple[str, ...]:
        """Class names; class `n` of a map is `names[n - 1]`."""
        return tuple(item.name for item in self.classes)

    @property
    def codes(self) -> tuple[int, ...]:
        """All that it lists, with those that mean "no label"."""
        return (*self.ignore, *(code for item in self.classes for code in item.codes))

    @property
    def is_coloured(self) -> bool:
        """Whether its labels are pictures in colour."""
        return any(COLOURED <= code < 2 * COLOURED for code in self.codes)

    def require_codes(self) -> None:
        """Raise ModelError unless a label raster can be read with this scheme."""
        for item in self.classes:
            if item.codes and max(item.codes) <= UNCODED + MAX_CLASSES:
                raise ModelError(
                    f"Class '{item.name}' came from a table and has no code in a label raster; "
                    "give the classes with their codes, as in corn=1,wheat=22+23+24,other="
                )

    def encode(self, codes: NDArray[Any], nodata: float | None = None) -> NDArray[np.uint8]:
        """Classes for integer or float codes of any shape; 0 for no label, NaN or `nodata`.

        The scheme decides what code 0 means, since masks often declare their background nodata.
        """
        if codes.dtype.kind in "bu" and codes.dtype.itemsize == 1:
            # Faster than indexing, which widens every code to 64 bits.
            lookup = self.encode(np.arange(256, dtype=np.uint16), nodata).tobytes()
            found = bytearray(np.ascontiguousarray(codes).data).translate(lookup)
            return np.frombuffer(found, np.uint8).reshape(codes.shape)
        if codes.dtype.kind in "iu" and codes.dtype.itemsize <= 2:
            table = self._signed_table if codes.dtype.kind == "i" else self._unsigned_table
            classes = np.asarray(table[codes])
        else:
            classes = self._search(codes)
        return np.where(codes == nodata, np.uint8(0), classes) if nodata else classes

    def _search(self, codes: NDArray[Any]) -> NDArray[np.uint8]:
        numbers = dict.fromkeys(self.ignore, 0)
        rest = 0
        for number, item in enumerate(self.classes, 1):
            numbers.update(dict.fromkeys(item.codes, number))
            rest = rest if item.codes else number
        known = np.array(sorted(numbers))
        classes = np.array([numbers[code] for code in sorted(numbers)], np.uint8)
        nearest = np.minimum(np.searchsorted(known, codes), len(known) - 1)
        found = np.where(known[nearest] == codes, classes[nearest], np.uint8(rest))
        if codes.dtype.kind == "f":
            found[~np.isfinite(codes)] = 0
        return found

    @cached_property
    def _unsigned_table(self) -> NDArray[np.uint8]:
        return self._search(np.arange(_TABLE_SIZE))

    @cached_property
    def _signed_table(self) -> NDArray[np.uint8]:
        # Negative codes wrap to the end of the table, where negative indices look for them.
        return self._search(np.arange(_TABLE_SIZE).astype(np.int16))

    def to_json(self) -> dict[str, Any]:
        """Plain data that `from_json` reads back."""
        return {
            "name": self.name,
            "classes": [
                {"name": item.name, "color": item.color, "codes": list(item.codes)}
                for item in self.classes
            ],
            "ignore": list(self.ignore),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """The scheme that `to_json` wrote."""
        classes = tuple(
            MapClass(item["name"], item["color"], tuple(item["codes"])) for item in data["classes"]
        )
        return cls(data["name"], classes, tuple(data["ignore"]))


def custom_scheme(
    mapping: Mapping[str, Sequence[int]], ignore: Sequence[int] | None = None
) -> ClassScheme:
    """A scheme from class names and their codes; an empty list takes all the other codes.

    By default 0 is no label, unless a class lists it.
    Raises ModelError for codes that are not whole numbers or that are claimed twice.
    """
    classes = tuple(
        MapClass(name, _color(name, index), _whole_numbers(codes, f"Class '{name}'"))
        for index, (name, codes) in enumerate(mapping.items())
    )
    if ignore is None:
        ignore = () if any(0 in item.codes for item in classes) else (0,)
    return ClassScheme("custom", classes, _whole_numbers(ignore, "'ignore'"))


def colour_code(red: Any, green: Any, blue: Any) -> NDArray[np.int32]:
    """The codes of 8-bit colours."""
    red, green, blue = (np.asarray(level, np.int32) for level in (red, green, blue))
    is_grey = (red == green) & (red == blue)
    return np.asarray(np.where(is_grey, red, COLOURED | red << 16 | green << 8 | blue))


def colour_of(code: int) -> tuple[int, ...]:
    """Red, green and blue."""
    return (code,) * 3 if code < COLOURED else tuple((code - COLOURED).to_bytes(3))


def codes_in(text: str) -> list[int]:
    """Numbers and #rrggbb colours, joined by +. Raises ValueError."""
    parts = [part.strip() for part in text.split("+") if part.strip()]
    if any(part[0] == "#" and len(part) != 7 for part in parts):
        raise ValueError(text)
    return [int(colour_code(*bytes.fromhex(p[1:])) if p[0] == "#" else p) for p in parts]


def _whole_numbers(codes: object, owner: str) -> tuple[int, ...]:
    if not isinstance(codes, list | tuple | range) or not all(
        isinstance(code, Integral) and not isinstance(code, bool) for code in codes
    ):
        raise ModelError(f"{owner} has the codes {codes!r}; give a list of whole numbers.")
    return tuple(int(code) for code in codes)


def _color(name: str, index: int) -> str:
    # Steps of the golden ratio keep the hues of any number of classes apart.
    red, green, blue = colorsys.hsv_to_rgb((0.02 + 0.618 * index) % 1, 0.65, 0.85)
    spread = f"#{round(255 * red):02x}{round(255 * green):02x}{round(255 * blue):02x}"
    return _COLORS.get(str(name).lower(), spread)


def _cdl(name: str, **crops: tuple[int, ...]) -> ClassScheme:
    background, cloud = 0, 81
    classes = custom_scheme({**crops, "other": ()}).classes
    return ClassScheme(name, classes, (background, cloud))


# The colours of the Gaofen Image Dataset: each of its five classes, then their finer kinds in its
# fifteen, where garden plots count as forest. Black is unlabelled.
_GID = {
    "cropland": "#00ff00 + #00c800 + #96fa00 + #96c896",
    "built-up": "#ff0000 + #c80000 + #fa0096 + #c89696 + #fa9696",
    "forest": "#00ffff + #c800c8 + #9600fa + #9696fa",
    "meadow": "#ffff00 + #fac800 + #c8c800",
    "water": "#0000ff + #0000c8 + #0096c8 + #00c8fa",
}


def _gid(name: str, colours: Mapping[str, str]) -> ClassScheme:
    return replace(custom_scheme({key: codes_in(text) for key, text in colours.items()}), name=name)


SCHEMES = {
    scheme.name: scheme
    for scheme in (
        _cdl("cdl-corn-soy", corn=(1,), soybean=(5,)),
        _cdl("cdl-corn-soy-rice", corn=(1,), soybean=(5,), rice=(3,)),
        ClassScheme(
            "binary",
            (MapClass("target", "#e6550d", ()), MapClass("other", _COLORS["other"], (0,))),
            (),
        ),
        _gid("gid", {"cropland": _GID["cropland"], "other": "+".join([*_GID.values()][1:])}),
        _gid("gid-5", _GID),
    )
}


def scheme_named(name: str) -> ClassScheme:
    """A built-in scheme. Raises ModelError for an unknown name."""
    if name not in SCHEMES:
        raise ModelError(f"There is no class scheme '{name}'; choose from {', '.join(SCHEMES)}.")
    return SCHEMES[name]
