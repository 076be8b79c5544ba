"""CQL2 filters (OGC 21-065), evaluated over the index's columns.

Logic has three values: a comparison with a property that an item lacks is unknown, and so is its
negation. Only items for which the whole filter is true match. Times are compared with a
date by their day in UTC.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import orjson

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.index.operators import (
    ARITHMETIC,
    COMPARISONS,
    CONVERSES,
    SETS,
    SPATIAL,
    TEMPORAL,
    TEXTS,
    as_set,
    like_pattern,
)
from cropcube_catalog.index.places import area_of, box_of
from cropcube_catalog.index.table import Index
from cropcube_catalog.index.times import DAY, EARLIEST, LATEST
from cropcube_catalog.index.values import Kind, Rows, Values
from cropcube_catalog.scenes import Json

LONGEST_TEXT, MOST_OPERATORS, DEEPEST = 100_000, 500, 12


def parse(filter: str | Json) -> Any:
    """CQL2 JSON, from that or from CQL2 text. Raises CatalogError."""
    try:
        if isinstance(filter, str):
            filter = orjson.loads(filter) if filter.lstrip()[:1] == "{" else _from_text(filter)
        if sum("op" in node for node in _objects(filter)) > MOST_OPERATORS:
            raise RecursionError
    except ValueError as error:
        raise CatalogError(f"the filter is not valid JSON ({error}); correct it") from None
    except RecursionError:
        raise CatalogError(
            f"the filter has over {LONGEST_TEXT:,} characters, {MOST_OPERATORS} operators or "
            f"{DEEPEST} levels of brackets; simplify it, for example with IN"
        ) from None
    return filter


def named(filter: Any) -> list[str]:
    """The properties that a parsed filter reads."""
    return [str(node["property"]) for node in _objects(filter) if "property" in node]


def matching(filter: Any, index: Index, rows: Rows) -> Rows:
    """The rows for which a parsed filter is true. Raises CatalogError if it makes no sense."""
    try:
        with np.errstate(all="ignore"):
            truth = _Evaluation(index, rows).typed(filter, "boolean")
    except RecursionError:
        raise CatalogError("the filter is nested too deeply; simplify it") from None
    return np.compress(np.broadcast_to(truth.data & truth.known, rows.shape), rows)


def _from_text(text: str) -> Any:
    import cql2

    # The parser recurses in native code, and backtracks at each bracket.
    bare = re.sub(r"'[^']*'|\"[^\"]*\"|(?<=[(,])\s*-?[\d.]+(\s+-[\d.]+)?", "", text[:LONGEST_TEXT])
    depth = max(accumulate((c == "(") - (c == ")") for c in bare), default=0)
    operators = re.findall(r"[-+*/%^=<>]|\b(?:not|and|or|div|is|in|like)\b", bare, re.IGNORECASE)
    if len(text) > LONGEST_TEXT or depth > DEEPEST or len(operators) > MOST_OPERATORS:
        raise RecursionError
    try:
        return cql2.parse_text(text).to_json()
    except Exception as error:  # its errors share no root
        place = re.search(r"--> \d+:(\d+)", str(error))
        cause = f"at character {place[1]}" if place else f"({str(error)[:100]})"
        raise CatalogError(
            f"the filter is not valid CQL2 {cause}; write for example "
            "\"cropcube:kappa >= 0.8 AND cropcube:site = 'heihe'\""
        ) from None


def _objects(node: Any) -> Iterator[Json]:
    if isinstance(node, dict):
        yield node
        node = [node.get("args"), node.get("interval")]
    for child in node if isinstance(node, list) else ():
        yield from _objects(child)


def _wrong(node: Any, wanted: str) -> CatalogError:
    if isinstance(node, dict) and isinstance(name := node.get("property", node.get("op")), str):
        return CatalogError(f"in the filter, {name[:80]} is not {wanted}; correct it")
    return CatalogError(f"in the filter, {str(node)[:80]!r} is not {wanted}; correct it")


@dataclass(frozen=True)
class _Evaluation:
    index: Index
    rows: Rows

    def value(self, node: Any) -> Values:
        match node:
            case {"op": str(op), "args": list(args)}:
                return self._apply(op.lower(), args)
            case {"property": str(name)}:
                return self.index.values(name)[self.rows]
            case {"timestamp": text} | {"date": text}:
                return self.typed(str(text), "time")
            case bool():
                return Values.of("boolean", [node])
            case int() | float() if abs(node) < 1e308:
                return Values.of("number", [node])
            case str() | list() | None:
                kind: Kind = "text" if isinstance(node, str) else "any" if node is None else "list"
                return Values.of(kind, [node])
        raise _wrong(node, "a value")

    def typed(self, node: Any, kind: Kind, value: Values | None = None) -> Values:
        values = (value or self.value(node)).seen_as(kind)
        if values is None or (isinstance(node, str) and not values.known.all()):
            raise _wrong(node, {"boolean": "a condition", "text": "text"}.get(kind, f"a {kind}"))
        return values

    def _apply(self, op: str, args: list[Any]) -> Values:
        match op, args:
            case "and" | "or", [_, *_]:
                return _combined(op, [self.typed(arg, "boolean") for arg in args])
            case "not", [arg]:
                truth = self.typed(arg, "boolean")
                return Values("boolean", ~truth.data, truth.known)
            case "isnull", [{"property": "geometry"}]:
                return _truth(np.isnan(self.index.edges[0][self.rows]), True)
            case "isnull", [arg]:
                return _truth(~self.value(arg).known, True)
            case "between", [arg, low, high]:
                sides = [self._apply(">=", [arg, low]), self._apply("<=", [arg, high])]
                return _combined("and", sides)
            case "in", [arg, list(options)]:
                return self._among(arg, options)
            case "like", [arg, pattern]:
                text, like = self.typed(arg, "text"), self.typed(pattern, "text").data
                if named(pattern) or len(like[0]) > 1000:
                    raise _wrong(pattern, "a pattern in quotes, of 1,000 characters at most")
                fits = like_pattern(like[0]).match
                return _truth([fits(each) is not None for each in text.data], text.known)
            case _, [arg] if op in TEXTS:
                text = self.typed(arg, "text")
                return Values("text", np.fromiter(map(TEXTS[op], text.data), object), text.known)
            case _, [left, right] if op in COMPARISONS:
                return self._compare(op, left, right)
            case _, [left, right] if op in ARITHMETIC:
                a, b = self.typed(left, "number"), self.typed(right, "number")
                result = ARITHMETIC[op](a.data.astype(np.float64), b.data)
                return Values("number", result, a.known & b.known & np.isfinite(result))
            case _, [left, right] if op in SETS:
                a, b = self.typed(left, "list"), self.typed(right, "list")
                pairs = zip(*np.broadcast_arrays(a.data, b.data), strict=True)
                return _truth([SETS[op](as_set(x), as_set(y)) for x, y in pairs], a.known & b.known)
            case _, [left, right] if op in CONVERSES:
                return self._apply(CONVERSES[op], [right, left])
            case _, [left, right] if op in TEMPORAL:
                a, b, c, d = (*self._ends(left), *self._ends(right))
                known = a.known & b.known & c.known & d.known
                ticks = (each.data // _tick(args) for each in (a, b, c, d))
                return _truth(TEMPORAL[op](*ticks), known)
            case _, [left, right] if op.startswith("s_") and op[2:] in SPATIAL:
                import shapely

                shapes = self._shapes(left), self._shapes(right)
                known = shapely.is_geometry(shapes[0]) & shapely.is_geometry(shapes[1])
                return _truth(getattr(shapely, op[2:])(*shapes), known)
        raise _wrong({"op": op}, f"a CQL2 operator for these {len(args)} argument(s)")

    def _compare(self, op: str, left: Any, right: Any) -> Values:
        a, b = self.value(left), self.value(right)
        order: list[Kind] = ["list", "time", "number", "boolean", "text", "any"]
        kind = min(a.kind, b.kind, key=order.index)
        if kind == "list":
            raise _wrong(left, "a single value (lists take A_CONTAINS and A_OVERLAPS)")
        kinds: list[Kind] = ["number", "text", "boolean"] if kind == "any" else [kind]
        truth, known = np.zeros(1, np.bool_), np.zeros(1, np.bool_)
        for each in kinds:
            x, y = self.typed(left, each, a), self.typed(right, each, b)
            sides = (v.data // _tick([left, right]) if each == "time" else v.data for v in (x, y))
            truth = truth | (COMPARISONS[op](*sides) & x.known & y.known)
            known = known | (x.known & y.known)
        return _truth(truth, known)

    def _among(self, node: Any, options: list[Any]) -> Values:
        value, wanted = self.value(node), dict[Kind, set[Any]]()
        for option in options:
            if named(option):
                raise _wrong(option, "a literal, as IN needs")
            each = self.value(option)
            each = self.typed(option, each.kind if value.kind == "any" else value.kind, each)
            if each.kind in ("list", "any"):
                raise _wrong(node if value.kind == "list" else option, "a single value")
            wanted.setdefault(each.kind, set()).update(each.data[each.known].tolist())
        truth, known = np.zeros(1, np.bool_), value.known & (not options)
        for kind, among in wanted.items():
            seen = self.typed(node, kind, value)
            data = seen.data
            if kind == "time":
                data, among = data // (tick := _tick(options)), {time // tick for time in among}
            truth = truth | (np.array([x in among for x in data.tolist()], bool) & seen.known)
            known = known | seen.known
        return _truth(truth, known)

    def _ends(self, node: Any) -> tuple[Values, Values]:
        match node:
            case {"interval": [start, end]}:
                return (
                    Values.of("time", [EARLIEST]) if start == ".." else self.typed(start, "time"),
                    Values.of("time", [LATEST]) if end == ".." else self.typed(end, "time"),
                )
        return (time := self.typed(node, "time")), time

    def _shapes(self, node: Any) -> Any:
        match node:
            case {"property": "geometry"}:
                return self.index.geometries(self.rows)
            case {"bbox": list(edges)} if "type" not in node:
                return area_of(box_of(edges))
            case {"type": _}:
                return area_of(node)
        raise _wrong(node, "a geometry")


def _tick(operands: list[Any]) -> int:
    """The microseconds that tell two times apart: a day's, if the literals are all dates."""
    return DAY if set(map(len, _times(operands))) == {len("2021-07-15")} else 1


def _times(node: Any) -> list[str]:
    match node:
        case {"date": inner} | {"timestamp": inner} | {"interval": inner}:
            return _times(inner)
        case list():
            return [text for each in node for text in _times(each)]
    return [node] if isinstance(node, str) and node != ".." else []


def _truth(data: Any, known: Any) -> Values:
    return Values("boolean", *np.broadcast_arrays(np.atleast_1d(np.asarray(data, bool)), known))


def _combined(op: str, parts: list[Values]) -> Values:
    """One false part decides AND, and one true part OR, even beside unknown ones."""
    decisive, decided, known = op == "or", np.zeros(1, np.bool_), np.ones(1, np.bool_)
    for part in parts:
        decided, known = decided | (part.known & (part.data == decisive)), known & part.known
    return _truth(decided == decisive, decided | known)
