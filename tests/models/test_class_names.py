import numpy as np
import pytest

from cropcube_models.class_names import canonical, classes_of
from cropcube_models.classes import SCHEMES, custom_scheme
from cropcube_models.errors import ModelError
from cropcube_models.label_scheme import scheme_of_labels

CORN_SOY = SCHEMES["cdl-corn-soy"]


def test_names_codes_and_other_crops():
    labels = ["玉米", " Maize", "SOYBEANS", "soy bean", "大豆", "5", "1.0", "小麦", "rice", "24"]
    assert classes_of(labels, CORN_SOY).tolist() == [1, 1, 2, 2, 2, 2, 1, 3, 3, 3]
    assert classes_of(["", "unknown", "0", "其它"], CORN_SOY).tolist() == [0, 0, 0, 3]
    assert classes_of(["水稻"], SCHEMES["cdl-corn-soy-rice"]).tolist() == [3]
    own = custom_scheme({"小麦": [1], "Maize": [2], "Others": []})
    assert classes_of(["winter wheat", "corn", "cotton"], own).tolist() == [1, 2, 3]
    assert [canonical(name) for name in ("玉米", "Maize", " Teff ")] == ["corn", "corn", "Teff"]


@pytest.mark.parametrize(
    ("labels", "scheme", "message"),
    [
        (["soybaen"], CORN_SOY, "did you mean soybean"),
        (["玉来"], CORN_SOY, "did you mean corn"),
        (["1", "2", "3"], CORN_SOY, "class numbers"),
        (["corn"], SCHEMES["binary"], "none of the classes"),
        (["wheat"], custom_scheme({"grain": [1], "other": []}), "none of the classes"),
    ],
)
def test_doubtful_labels_never_go_to_the_catch_all(labels, scheme, message):
    with pytest.raises(ModelError, match=message):
        classes_of(labels, scheme)


def test_spellings_of_one_label_are_one_class():
    labels = ["Teff grass", "teff_grass", "Teff grass", "7", "7.0", "1-1", "11", "NULL", "#N/A"]
    scheme = scheme_of_labels(np.array(labels))
    assert scheme.names == ("7", "11", "1-1", "Teff grass")
    assert classes_of(labels, scheme).tolist() == [4, 4, 4, 1, 1, 3, 2, 0, 0]


def test_codes_are_not_guessed_for_classes_that_came_by_name():
    with pytest.raises(ModelError, match=r"mix names.*--classes"):
        scheme_of_labels(np.array(["corn", "other", "1", "176"]))
    with pytest.raises(ModelError, match="class numbers"):
        classes_of(["1", "2"], scheme_of_labels(np.array(["corn", "soybean"])))
    with pytest.raises(ModelError, match="'wheat' came from a table"):  # 24 is wheat in CDL
        classes_of(["1", "24"], scheme_of_labels(np.array(["corn", "wheat", "other"])))
