"""Files behave the same on a disk and in a bucket."""

import pickle
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cropcube_catalog import paths
from cropcube_catalog.paths import RefusedError, StorageError, path_of, write_bytes
from tests.services import free_ports

NAMES = st.lists(
    st.sampled_from(["a", "b.tif", "黑 河", "x.y.zarr", "50%"]), min_size=1, max_size=4
)


@given(NAMES)
def test_a_bucket_path_is_spelt_like_pathlibs(names):
    ours, theirs = path_of("s3://maps/") / "/".join(names), PurePosixPath("/maps", *names)
    for part in ("name", "stem", "suffix"):
        assert getattr(ours, part) == getattr(theirs, part)
    assert str(ours.parent) == f"s3:/{theirs.parent}"
    assert str(ours.with_suffix(".json")) == f"s3:/{theirs.with_suffix('.json')}"
    assert ours.relative_to("s3://maps") == theirs.relative_to("/maps")
    assert not ours.is_relative_to("s3://map")
    assert {pickle.loads(pickle.dumps(ours))} == {path_of(str(ours))}


def test_files_are_written_listed_and_removed(location):
    top = path_of(location)
    for name in ("a/1", "a/b/50% #2", "ab"):
        write_bytes(top / name, name.encode())
    assert sorted(paths.names_under(top / "a")) == ["1", "b/50% #2"]
    assert {each.name for each in top.iterdir()} == {"a", "ab"}
    assert [(p.is_file(), p.is_dir()) for p in (top / "a", top / "ab", top / "c")] == [
        (False, True),
        (True, False),
        (False, False),
    ]
    before = paths.version_of(top / "ab")
    write_bytes(top / "ab", b"other")
    assert before[0] == 2 and paths.version_of(top / "ab") != before
    paths.remove(top / "a")
    assert paths.names_under(top) == ["ab"]
    with pytest.raises(FileNotFoundError):
        (top / "a/1").read_bytes()


@pytest.mark.parametrize("writing", [paths.replacing, paths.staged])
def test_a_write_that_fails_leaves_the_old_file(location, writing):
    path = path_of(location) / "map.tif"
    write_bytes(path, b"old")
    with pytest.raises(KeyboardInterrupt), writing(path) as file:
        (file.write if writing is paths.replacing else file.write_bytes)(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old" and paths.names_under(path.parent) == ["map.tif"]


def test_a_folder_is_replaced_and_fetched_with_nothing_of_the_old_one(location):
    top = path_of(location)
    for name in ("store/old", "store/root", "new/c/0", "new/root", "f.shp", "f.DBF", "g.dbf"):
        write_bytes(top / name, name.encode())
    assert (paths.fetched(top / "store") / "root").read_bytes() == b"store/root"
    paths.replace_folder(top / "new", top / "store", last="root")
    local = paths.fetched(top / "store")
    assert sorted(paths.names_under(local)) == ["c/0", "root"]
    assert (local / "root").read_bytes() == b"new/root" and not paths.names_under(top / "new")
    assert paths.fetched(top / "f.shp").with_suffix(".DBF").read_bytes() == b"f.DBF"


def test_an_outage_is_not_an_absent_file(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    monkeypatch.setenv("CROPCUBE_RETRIES", "0")
    path = path_of("s3://unreachable/map.tif")
    for ask in (path.exists, path.is_dir, path.read_bytes, path.unlink, lambda: path.put(b"")):
        with pytest.raises(StorageError) as caught:
            ask()
        assert "hush" not in str(caught.value) and not isinstance(caught.value, RefusedError)


@pytest.mark.slow
def test_wrong_credentials_and_buckets_are_named(bucket, monkeypatch):
    with pytest.raises(RefusedError, match="does not exist"):
        (path_of("s3://no-such-bucket") / "a").is_dir()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    path = path_of("s3://another/a")
    for ask in (path.is_file, path.is_dir, path.read_bytes, path.unlink, lambda: path.put(b"")):
        with pytest.raises(RefusedError, match="credentials"):
            ask()
