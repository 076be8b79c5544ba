import os
import signal
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from cropcube_catalog.paths import path_of, write_bytes
from tests import services

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# pytest-socket sees neither obstore's Rust client nor subprocesses. They obey a proxy, so any
# request that is not for loopback goes to a closed port here and fails.
for _name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
    os.environ[_name] = "http://127.0.0.1:9"
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost"

# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests leave no search index in the user's cache."""
    os.environ["CROPCUBE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and recorded provider responses, which is not in the repository."""
    folder = Path(os.environ.get("CROPCUBE_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "providers").is_dir():
        reason = f"no real data at {folder}; set CROPCUBE_DATA"
        (pytest.fail if os.environ.get("CROPCUBE_REQUIRE_DATA") else pytest.skip)(reason)
    return folder.resolve()


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """A bucket on a real S3 server, with its credentials in the environment."""
    with services.s3(tmp_path_factory.mktemp("s3")) as names, pytest.MonkeyPatch.context() as patch:
        for name, value in names.items():
            patch.setenv(name, value)
        url = f"s3://results-{uuid.uuid4().hex[:6]}"  # clients are kept by their bucket's name
        write_bytes(path_of(url) / "ready", b"")
        yield url


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def location(request, tmp_path):
    """A new folder, on the disk and in a bucket."""
    top = request.getfixturevalue("bucket") if request.param == "s3" else tmp_path
    return f"{top}/共享 {uuid.uuid4().hex[:6]}"
