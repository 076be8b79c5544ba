"""The codes of a label raster, which may be a picture: grey, in colours, or a lossy JPEG."""

from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray

from cropcube.errors import InputError
from cropcube.space.windows import Window
from cropcube_models.classes import COLOURED, ClassScheme, colour_code, colour_of

_OWN = "--classes gid, or your own colours, as in cropland=#00ff00,other=#ff0000+#0000ff"
# JPEG moves a level by over _BLUR only at edges, which are under this share of any but a sliver.
_BLUR, _EDGES, _LEAST_SIDE = 64, 0.2, 32


def is_picture(dataset: rasterio.DatasetReader) -> bool:
    """Grey with alpha, or red, green and blue with or without it."""
    has_alpha = dataset.colorinterp[-1].name == "alpha"
    return set(dataset.dtypes) == {"uint8"} and dataset.count - has_alpha in (1, 3)


def read_codes(
    dataset: rasterio.DatasetReader, window: Window, scheme: ClassScheme, href: str
) -> NDArray[Any]:
    """Raises InputError, naming the file and the pixel, for a colour that has no class."""
    is_rgb, is_coloured = dataset.count >= 3, scheme.is_coloured
    values = dataset.read([1, 2, 3] if is_rgb else [1], window=window.slices)
    if dataset.driver == "JPEG":
        return _nearest(values, scheme, href)
    codes: NDArray[Any] = colour_code(*values) if is_rgb else values[0]
    if not is_rgb and dataset.colorinterp[0].name == "palette":
        palette = colour_code(*np.array([each[:3] for each in dataset.colormap(1).values()]).T)
        # A paint program numbers its colours as it likes, so black may come second.
        is_drawn = scheme.name == "binary" and dataset.driver in ("PNG", "BMP")
        if is_coloured or (is_drawn and (palette[:2] == 0).tolist() == [False, True]):
            codes = palette[codes]
    if is_coloured and all(each.codes for each in scheme.classes):
        nodata = [] if is_rgb or dataset.nodata is None else [dataset.nodata]
        unknown = ~np.isin(codes, [*scheme.codes, *nodata])
    elif is_rgb and not is_coloured and codes.max() >= COLOURED:
        unknown = codes >= COLOURED
        if scheme.name == "binary":  # black, and one colour
            shown, counts = np.unique(codes[codes > 0], return_counts=True)
            unknown = (codes > 0) & (codes != shown[counts.argmax()])
    else:
        return codes
    if unknown.any():
        row, column = np.unravel_index(unknown.argmax(), unknown.shape)
        code = int(codes[row, column])
        what = f"colour {colour_of(code)}" if is_rgb or code >= COLOURED else f"value {code}"
        raise InputError(
            f"{href} has the {what} at row {window.top + row}, column {window.left + column}, "
            f"which is unknown to the class scheme '{scheme.name}'; repaint it, or give {_OWN}"
        )
    return codes


def _nearest(values: NDArray[Any], scheme: ClassScheme, href: str) -> NDArray[Any]:
    """JPEG blurs every edge, so each pixel takes the nearest colour that means something."""
    if scheme.name == "binary":
        is_target = values.max(axis=0) >= 128
        colour = np.median(values[:, is_target], axis=1) if is_target.any() else np.zeros(1)
        strays = (
            np.abs(values - is_target * colour.astype(np.int16)[:, None, None]).max(axis=0) > _BLUR
        )
        if min(strays.shape) >= _LEAST_SIDE and strays.mean() > _EDGES:
            raise InputError(
                f"{href} is not black and one colour, as the class scheme 'binary' needs; check "
                f"that it is the mask, or give {_OWN}"
            )
        return np.asarray(is_target, np.uint8)
    if not (scheme.is_coloured and all(each.codes for each in scheme.classes)):
        raise InputError(
            f"{href} is a JPEG, whose compression changes class codes; save the labels as PNG or "
            "GeoTIFF, or list every colour in --classes"
        )
    least, codes = np.full(values.shape[1:], np.inf), np.zeros(values.shape[1:], np.int32)
    for code in scheme.codes:
        distance = np.square(values - np.float32(colour_of(code))[:, None, None]).sum(axis=0)  # type: ignore[arg-type,index]
        codes[distance < least] = code
        least = np.minimum(least, distance)
    return codes
