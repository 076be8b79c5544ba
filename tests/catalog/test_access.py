import json
import logging
import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cropcube_catalog.access import access_for, stores
from cropcube_catalog.errors import AssetError, CatalogError
from cropcube_catalog.hrefs import unsigned
from cropcube_catalog.search import search
from tests.catalog.items import landsat, query, saved

PC = "planetary-computer"
NAME = "a b%é.tif"
CONTENT = random.Random(0).randbytes(400_000)
APART = [(start, start + 500) for start in range(0, 400_000, 10_000)]


@pytest.fixture(autouse=True)
def file(tmp_path):
    (tmp_path / NAME).write_bytes(CONTENT)
    return tmp_path / NAME


def check(access, href, ranges=APART):
    assert list(map(bytes, access.read_ranges(href, ranges))) == [CONTENT[a:b] for a, b in ranges]


def check_all(access, href):
    check(access, href, [(9000, 9100), (0, 10), (5, 7), (77, 77), (399_990, 400_000), (0, 10)])
    check(access, href, [])
    assert access.head(href, 100) == (CONTENT[:100], 400_000)
    assert access.head(href, 10**6) == (CONTENT, 400_000)
    assert access.read(href) == CONTENT


def test_local_files(file):
    access = pickle.loads(pickle.dumps(access_for(str(file.parent))))
    check_all(access, str(file))
    check_all(access, file.as_uri())
    with pytest.raises(AssetError, match=r"gone\.tif cannot be read \(No such file"):
        access.head(str(file.with_name("gone.tif")), 1)


@pytest.mark.parametrize("provider", [None, PC, "earth-search", "nasa-lpcloud"])
def test_remote_files(start, provider):
    server = start(provider=provider)
    access = access_for(provider or server.api_url, requester_pays=True)
    check_all(access, server.href(NAME, "landsat"))


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_public_buckets_are_read_without_looking_for_credentials(start, monkeypatch, scheme):
    server = start()
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("GOOGLE_BASE_URL", f"{server.url}/_s3")
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"{server.url}/_s3")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "account")
    monkeypatch.setenv("HTTPS_PROXY", server.url)  # in case an endpoint above is not honoured
    href = f"{scheme}://bucket/{NAME}"
    assert stores.locate(href, False)[0].config["skip_signature"] == "true"
    check_all(access_for(PC), href)
    assert "Authorization" not in server.last_headers


def test_nothing_is_billed_without_consent(start):
    start()
    with pytest.raises(AssetError, match="requester_pays = true"):
        access_for("earth-search").read(f"s3://usgs-landsat/{NAME}")


def test_only_near_ranges_are_merged(start):
    server = start()
    check(access_for(PC), server.href(NAME), [(0, 100), (100, 200), (1200, 1300), (9000, 9100)])
    assert (server.requests, server.bytes_sent) == (2, 1400)
    server.reset()
    access_for(PC).head(server.href(NAME), 100)
    assert (server.requests, server.bytes_sent) == (1, 100)


def test_ranges_are_fetched_at_the_same_time(start):
    server, began = start(delay=0.3), time.monotonic()
    check(access_for(PC), server.href(NAME))
    assert server.requests == 40
    assert time.monotonic() - began < 1.2  # ten at a time would take that long


@pytest.mark.parametrize("etag", [True, False])
def test_a_server_that_ignores_ranges(start, etag):
    server = start(ignore_range=True, etag=etag)
    check_all(access_for(PC), server.href(NAME))
    server.script.append("cut")
    assert access_for(PC).read(server.href(NAME)) == CONTENT


@pytest.mark.parametrize("is_local", [True, False])
@pytest.mark.parametrize("span", [(399_000, 400_001), (500_000, 2**50)])
def test_a_truncated_file(start, file, is_local, span):
    with pytest.raises(AssetError, match="truncated"):
        access_for(PC).read_ranges(str(file) if is_local else start().href(NAME), [span])


@pytest.mark.parametrize("etag", [True, False])
def test_failures_and_expiring_tokens_change_nothing(start, etag):
    server = start(provider=PC, fail_rate=0.05, token_reads=60, etag=etag)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [access_for(PC)] * 8, [server.href(NAME, "landsat")] * 8))
    assert server.failures > 10
    assert len(server.token_requests) > 4


def test_a_refusal_that_is_cut_off_is_tried_again(start):
    server = start(provider=PC, token_reads=1)
    href = server.href(NAME, "landsat")
    access_for(PC).head(href, 1)
    server.script.append("cut")
    check(access_for(PC), href, APART[:1])


def test_a_token_that_lasts_fewer_reads_than_one_call_makes(start):
    check(access_for(PC), start(provider=PC, token_reads=3).href(NAME, "landsat"), APART[:10])


def test_one_token_serves_all_threads(start):
    server = start(provider=PC)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(access_for(PC).read, [server.href(NAME, "landsat")] * 8))
    assert server.token_requests == ["landsateuwest/landsat-c2"]


def test_a_token_is_renewed_before_it_expires(start, monkeypatch):
    server = start(provider=PC)
    href, now = server.href(NAME, "landsat"), time.time()
    for minutes, tokens in ((0, 1), (43, 1), (44.5, 2)):
        monkeypatch.setattr(time, "time", lambda minutes=minutes: now + 60 * minutes)
        access_for(PC).head(href, 1)
        assert len(server.token_requests) == tokens


@pytest.mark.parametrize("fault", [400, 403, 404, 429, 500, "cut", "refused"])
def test_errors_name_the_file_and_hold_no_token(start, caplog, monkeypatch, fault):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("CROPCUBE_RETRIES", "2")
    options = {"token_reads": 0} if fault == "refused" else {"broken": {NAME: fault}}
    href = start(provider=PC, **options).href(NAME, "landsat")
    with pytest.raises(AssetError) as caught:
        check(access_for(PC), href, APART[:2])
    error = caught.value
    assert href in str(error)
    assert (error.__cause__, error.__context__) == (None, None)
    assert "secret" not in repr(pickle.loads(pickle.dumps(error))) + caplog.text


def test_a_token_service_that_is_down(start):
    server = start(provider=PC, broken={"/landsat-c2": 503})
    with pytest.raises(AssetError, match="gave no token"):
        access_for(PC).read(server.href(NAME, "landsat"))


def test_an_unknown_scheme():
    with pytest.raises(AssetError, match="s3://, gs:// or az://"):
        access_for(PC).read("ftp://127.0.0.1/a.tif")


def item_at(href):
    item = landsat()
    item["assets"] = {key: {"href": href} for key in item["assets"]}
    return item


def read_first(catalog):
    asked = query(catalog)
    (scene,) = search(asked)
    access = access_for(str(catalog))
    assert "secret" not in json.dumps([scene.to_json(), asked.to_json(), repr(asked), repr(access)])
    return access.read(scene.assets["red"].href)


def test_a_saved_planetary_computer_search_is_signed_afresh(start, tmp_path):
    expired = f"{start(provider=PC).href(NAME, 'landsat')}?st=2020&se=2020&sp=r&sig=secret"
    assert read_first(saved(tmp_path, [item_at(expired)])) == CONTENT


def test_other_signatures_stay_in_the_catalog_until_they_are_needed(start, tmp_path):
    server = start()
    for signature in ("id=3&X-Amz-Date=1&X-Amz-Signature=secret1", "id=3&token=secret2"):
        server.signature = signature
        assert read_first(saved(tmp_path, [item_at(f"{server.href(NAME)}?{signature}")])) == CONTENT


def test_a_signed_catalog_url_signs_the_files_beside_it(start, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    server = start(signature="sv=1&sig=secret")
    saved(tmp_path, [item_at(server.href(NAME))])
    assert read_first(f"{server.url}/items.json?sv=1&sig=secret") == CONTENT
    assert "secret" not in caplog.text
    with pytest.raises(CatalogError, match=r"items\.json answered HTTP 403"):
        read_first(f"{server.url}/items.json?sig=wrong")


def test_a_catalog_signature_goes_to_no_other_server(start, tmp_path):
    files, catalog = start(), start(signature="sig=secret")
    files.signature = ""
    saved(tmp_path, [item_at(files.href(NAME))])
    assert read_first(f"{catalog.url}/items.json?sig=secret") == CONTENT


def test_an_api_that_signs_its_own_hrefs_is_refused(start):
    server = start([item_at("http://127.0.0.1/a.tif?sig=secret")])
    with pytest.raises(CatalogError, match="signatures are never stored"):
        search(query(server.api_url))


@pytest.mark.parametrize(
    ("href", "expected"),
    [
        ("https://user:secret@a.test/x.tif", "https://a.test/x.tif"),
        ("https://a.test/x?st=1&se=2&sp=rl&sv=3&sr=c&skoid=4&sks=b&sig=5", "https://a.test/x"),
        ("https://a.test/x?Expires=1&Signature=2&Key-Pair-Id=3", "https://a.test/x"),
        ("https://a.test/get?key=x.tif&api_key=1", "https://a.test/get?key=x.tif"),
        ("https://a.test/get?scene=1&sr=4", "https://a.test/get?scene=1&sr=4"),
        ("/data/what?sig=1.tif", "/data/what?sig=1.tif"),
    ],
)
def test_only_credentials_are_stripped(href, expected):
    assert unsigned(href) == expected
