import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cropcube_models.classes import ClassScheme, MapClass, custom_scheme, scheme_named
from cropcube_models.errors import ModelError


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "i4", "u8", "f4", "f8"])
def test_built_in_schemes(dtype):
    codes = np.array([[0, 1, 3, 5], [81, 24, 241, 255]], dtype)
    assert scheme_named("cdl-corn-soy").encode(codes).tolist() == [[0, 1, 3, 2], [0, 3, 3, 3]]
    assert scheme_named("cdl-corn-soy-rice").encode(codes).tolist() == [[0, 1, 3, 2], [0, 4, 4, 4]]
    assert scheme_named("binary").encode(codes).tolist() == [[2, 1, 1, 1], [1, 1, 1, 1]]
    assert scheme_named("binary").encode(codes).dtype == np.uint8


def test_nan_is_no_label_and_masks_are_codes():
    assert scheme_named("binary").encode(np.array([np.nan, 0.5, 0, np.inf])).tolist() == [
        0,
        1,
        2,
        0,
    ]
    assert scheme_named("binary").encode(np.array([True, False])).tolist() == [1, 2]


@given(st.sampled_from(["i1", "i2", "i4", "i8", "f8"]), st.booleans(), st.data())
def test_encode_equals_a_lookup_by_hand(dtype, with_rest, data):
    codes = data.draw(arrays(dtype, 30, elements=st.integers(-8, 8)))
    mapping = {"a": [-3, 70_000], **({"rest": []} if with_rest else {}), "b": [2, 7]}
    known = {-3: 1, 2: len(mapping), 7: len(mapping), 4: 0}
    expected = [known.get(code, 2 if with_rest else 0) for code in codes.tolist()]
    assert custom_scheme(mapping, ignore=(4,)).encode(codes).tolist() == expected


def test_json_round_trip():
    scheme = custom_scheme({"玉米": [1, 2], "other": []})
    assert ClassScheme.from_json(json.loads(json.dumps(scheme.to_json()))) == scheme
    assert scheme.names == ("玉米", "other")


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ({"a": [1]}, "2 to 255 classes"),
        ({"a": [1], "b": [1]}, "Code 1 is in both class 'a' and class 'b'"),
        ({"a": [], "b": []}, "both have no codes"),
        ({"a": [1.5], "b": []}, "whole numbers"),
        ({"a": 1, "b": []}, "whole numbers"),
        ({" ": [1], "b": []}, "no name"),
    ],
)
def test_bad_schemes_name_the_cause(mapping, cause):
    with pytest.raises(ModelError, match=cause):
        custom_scheme(mapping)


def test_unknown_name_and_bad_colour():
    with pytest.raises(ModelError, match="choose from cdl-corn-soy"):
        scheme_named("cdl")
    with pytest.raises(ModelError, match="#rrggbb"):
        MapClass("corn", "yellow", (1,))


def test_zero_is_no_label_unless_a_class_lists_it():
    codes = np.uint8([0, 1, 2])
    assert custom_scheme({"corn": [1], "other": []}).encode(codes).tolist() == [0, 1, 2]
    assert custom_scheme({"corn": [1], "other": [0]}).encode(codes).tolist() == [2, 1, 0]
    with pytest.raises(ModelError, match="ignored codes"):
        custom_scheme({"corn": [1], "other": [0]}, ignore=[0])
