import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cropcube_models.inference.windows import split, window_shape, with_halo

SHAPE = (100, 130)
strides = st.sampled_from([1, 2, 8, 64])


def spans(size):
    edges = st.lists(st.integers(0, size), min_size=2, max_size=2, unique=True)
    return edges.map(lambda pair: slice(*sorted(pair)))


cores = st.tuples(*map(spans, SHAPE))


def test_by_hand():
    assert with_halo(np.s_[21:50, 0:125], SHAPE, 10, 8) == (np.s_[8:64, 0:130], np.s_[13:42, 0:125])


@given(cores, st.integers(0, 70), strides)
def test_halo_is_anchored_sufficient_and_no_larger_than_needed(core, halo, stride):
    grid = np.arange(np.prod(SHAPE)).reshape(SHAPE)
    read, inside = with_halo(core, SHAPE, halo, stride)
    assert np.array_equal(grid[read][inside], grid[core])
    for outer, inner, size in zip(read, core, SHAPE, strict=True):
        assert outer.start % stride == 0
        assert outer.stop % stride == 0 or outer.stop == size
        assert 0 <= max(inner.start - halo, 0) - outer.start < stride
        assert 0 <= outer.stop - min(inner.stop + halo, size) < stride


@given(cores, strides, st.integers(1, 9))
def test_split_covers_each_pixel_once(core, stride, cells):
    hits = np.zeros(SHAPE, int)
    for part in split(core, cells * stride, stride):
        assert 0 < min(window_shape(part)) <= max(window_shape(part)) <= cells * stride
        hits[part] += 1
    assert (hits[core] == 1).all()
    assert hits.sum() == hits[core].size
