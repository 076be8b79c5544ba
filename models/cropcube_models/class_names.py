"""Crop names as people write them, in English or Chinese, turned into a scheme's classes."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cropcube_models.classes import SCHEMES, ClassScheme
from cropcube_models.errors import ModelError

# Each entry is a name, then its other spellings. English plurals need no entry.
_COVERS = """
corn|maize|玉米|玉蜀黍|苞米|包谷|春玉米|夏玉米; soybean|soy|soya|soyabean|大豆|黄豆|春大豆|夏大豆;
rice|paddy|paddy rice|水稻|稻|稻谷|稻田|早稻|中稻|晚稻;
other|other crop|non crop|其他|其它|其他作物|其它作物|非作物; wheat|小麦; winter wheat|冬小麦;
spring wheat|春小麦; durum wheat; barley|大麦|青稞; oat|燕麦; rye|黑麦; triticale; buckwheat|荞麦;
sorghum|高粱; millet|谷子|小米|糜子; cotton|棉花; rapeseed|canola|油菜; sunflower|向日葵|葵花;
peanut|groundnut|花生; sesame|芝麻; flax|flaxseed|亚麻; hemp|汉麻|大麻; tobacco|烟草|烟叶;
potato|potatoes|马铃薯|土豆; sweet potato|sweet potatoes|红薯|甘薯; sugar beet|beet|甜菜;
sugarcane|甘蔗; dry bean|芸豆|杂豆|红小豆|绿豆; pea|豌豆; lentil; chickpea; alfalfa|苜蓿;
clover; hay; vegetable|蔬菜; tomato|tomatoes|番茄;
melon|watermelon|西瓜|瓜类; pumpkin|南瓜; orchard|果园|果树;
grape|vineyard|葡萄; tea|茶园; wolfberry|goji|枸杞; fallow|idle|休耕|休耕地|撂荒地;
grass|grassland|pasture|grassland/pasture|草地|牧草; shrub|shrubland|灌木|灌丛;
forest|tree|wood|woodland|deciduous forest|evergreen forest|mixed forest|林地|森林|树林;
wetland|woody wetland|herbaceous wetland|marsh|湿地|沼泽; water|open water|水体|水域|河流;
built up|urban|developed|building|settlement|village|建筑|建设用地|居民地|村庄; road|道路;
bare|bare soil|bare land|barren|裸地|荒地; greenhouse|大棚|温室
"""
_NO_LABEL = {
    *("", "?", "-", "na", "n/a", "#n/a", "nan", "null"),
    *("unknown", "unsure", "nodata", "未知", "不确定"),
}
_SPACING = re.compile(r"(?<=[^\s\d_-])[\s_-]+|(?<=\S)[\s_-]+(?![\s\d_-])")  # 1-1 is not 11


def _key(label: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", label).strip()).casefold()


_NAMES = {
    _key(spelling) + plural: entry.split("|")[0].strip()
    for entry in _COVERS.split(";")
    for spelling in entry.split("|")
    for plural in ("", "s")
}


def canonical(label: str) -> str:
    """The usual English name of a known crop or cover; any other label, stripped."""
    return _NAMES.get(_key(label), label.strip())


def meaning(label: str) -> str | int:
    """What all spellings of a label share: its code if it is a whole number, or else a key."""
    return _key(canonical(label)) if (code := _code(label)) is None else code


def classes_of(labels: Sequence[str] | NDArray[np.str_], scheme: ClassScheme) -> NDArray[np.uint8]:
    """Class numbers from 1, and 0 for an empty or "unknown" label.

    A label is a class's name, a code of the scheme, or a known crop, which goes to the catch-all
    class. Raises ModelError for anything else, since it may be a misspelt class.
    """
    distinct, positions = np.unique(np.asarray(labels, str), return_inverse=True)
    texts: list[str] = distinct.tolist()
    codes = {code for text in texts if (code := _code(text))}
    # Class 2 is code 2 in no built-in scheme, nor in one that was made from the names of crops.
    is_doubtful = scheme.name in SCHEMES or (2 not in scheme.codes and _encode(2, scheme) != 2)
    if is_doubtful and 2 in codes and codes <= set(range(len(scheme.names) + 1)):
        raise ModelError(
            f"the labels {sorted(codes)} look like class numbers, not the codes of the classes; "
            f"write the names: {', '.join(scheme.names)}"
        )
    return np.array([_number(text, scheme) for text in texts], np.uint8)[positions]


def _code(label: str) -> int | None:
    whole = re.fullmatch(r"(-?\d{1,9})([.,]0*)?", _key(label))
    return int(whole[1]) if whole else None


def _encode(code: int, scheme: ClassScheme) -> int:
    return int(scheme.encode(np.array([code]))[0])


def _number(label: str, scheme: ClassScheme) -> int:
    name, names = canonical(label), [canonical(each) for each in scheme.names]
    keys = [_key(each) for each in names]
    if label.strip() in scheme.names:
        return scheme.names.index(label.strip()) + 1
    if _key(name) in keys:
        return keys.index(_key(name)) + 1
    if _key(label) in _NO_LABEL:
        return 0
    if (code := _code(label)) is not None:
        if code not in scheme.codes:
            scheme.require_codes()  # it may be the code of a class that is known only by name
        return _encode(code, scheme)
    if name.endswith(" wheat") and _key(name) in _NAMES and "wheat" in names:
        return names.index("wheat") + 1
    # Whether wheat is outside a class such as "grain" or "winter wheat" is not ours to say.
    is_outside = _key(name) in _NAMES and all(
        key in _NAMES and not each.endswith(f" {name}")
        for key, each in zip(keys, names, strict=True)
    )
    if is_outside and "other" in names:
        return names.index("other") + 1
    spellings = {key: each for key, each in _NAMES.items() if each in names}
    spellings |= dict(zip(keys, scheme.names, strict=True))
    near = difflib.get_close_matches(_key(label), spellings, 1, 0.5)
    fix = f"did you mean {spellings[near[0]]}?" if near else "change it to one of them"
    raise ModelError(f"the label {label!r} is none of the classes {', '.join(scheme.names)}; {fix}")
