"""S3 and Google Cloud Storage, through their real clients and stand-in servers on loopback."""

import gzip
import os
import pickle
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pandas as pd
import pytest
from json_support import dumped, x
from pods import EVENTS, trace

import nbprofile
from nbprofile import ProfileError, load, runs
from nbprofile.sources.discovery import find_runs
from nbprofile.sources.loading import read_run

# Without these the clients look for credentials, a cloud's metadata server and Google's gRPC API.
LOOPBACK_ONLY = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "GCSFS_NO_TELEMETRY": "true",
    "NO_GCE_CHECK": "true",
    "no_proxy": "127.0.0.1",
}
OLD, NEW = "plugins/profile/2025_12_31_23_00_00", "plugins/profile/2026_01_02_03_04_05"
HLO = b"HloModule m\nENTRY e {\n  ROOT p = f32[2] parameter(0)\n}\n"


def s3():
    pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    credentials = {"key": "dummy", "secret": "dummy", "client_kwargs": {"region_name": "eu-west-1"}}
    return server, {"endpoint_url": endpoint, **credentials}


def gs():
    pytest.importorskip("gcsfs")
    server = pytest.importorskip("gcp_storage_emulator.server").create_server(
        "127.0.0.1", 0, in_memory=True
    )
    server.start()
    endpoint = f"http://127.0.0.1:{server._api._httpd.server_port}"
    return server, {"endpoint_url": endpoint, "token": "anon", "project": "dummy"}


@pytest.fixture(scope="module", params=[s3, gs])
def protocol(request):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in LOOPBACK_ONLY.items():
            patch.setenv(name, value)
        server, options = request.param()
        patch.setitem(fsspec.config.conf, request.param.__name__, options)
        yield request.param.__name__
        server.stop()


class Bucket:
    """Has a client of its own, as the job that writes the profiles would."""

    def __init__(self, protocol):
        name = uuid.uuid4().hex
        self.url = f"{protocol}://{name}"
        self.fs = fsspec.filesystem(protocol, skip_instance_cache=True, use_listings_cache=False)
        self.fs.mkdir(name)

    def put(self, key, content):
        self.fs.pipe_file(f"{self.url}/{key}", content)
        return f"{self.url}/{key}"


@pytest.fixture
def bucket(protocol):
    return Bucket(protocol)


def hosts(source):
    return list(load(source).events["host"].unique())


def events(count):
    return dumped([x("e", i, 1) for i in range(count)])


def test_a_run_that_arrives_after_a_load(bucket):
    bucket.put(f"logs/{OLD}/a.trace.json", trace())
    assert hosts(f"{bucket.url}/logs") == ["a"]
    new = bucket.put(f"logs/{NEW}/b.trace.json.gz", gzip.compress(trace()))
    assert hosts(new) == hosts(f"{bucket.url}/logs/{NEW}") == hosts(f"{bucket.url}/logs") == ["b"]
    assert list(runs(bucket.url)["path"]) == [f"{bucket.url}/logs/{each}" for each in (NEW, OLD)]


def test_a_glob_finds_a_host_that_arrives_after_a_load(bucket):
    bucket.put("job/w0.json", trace(0))
    assert hosts(f"{bucket.url}/job/*.json") == ["rank 0"]
    bucket.put("job/w1.json", trace(1))
    assert hosts(f"{bucket.url}/job/*.json") == ["rank 0", "rank 1"]


@pytest.mark.parametrize("ending", ["", "/a.json", "/*.json"])
def test_an_overwritten_file_is_read_whole(bucket, ending):
    for count in (10, 100, 5):
        bucket.put("job/a.json", events(count))
        run = load(f"{bucket.url}/job{ending}")
        assert (len(run.events), len(run.notices)) == (count, 0)


def test_a_listing_that_the_user_made_is_not_trusted(bucket, protocol):
    bucket.put("job/a.json", events(10))
    fsspec.filesystem(protocol).ls(f"{bucket.url}/job")
    assert len(load(bucket.put("job/a.json", events(100))).events) == 100


def test_a_file_that_grows_between_finding_and_reading(bucket):
    bucket.put("job/a.json", events(10))
    (found,) = find_runs(f"{bucket.url}/job")
    bucket.put("job/a.json", events(100))
    assert len(read_run(found.files)) == 100


def test_a_deleted_file_is_no_host(bucket):
    paths = [bucket.put(f"job/w{rank}.json", trace(rank)) for rank in (0, 1)]
    assert len(hosts(f"{bucket.url}/job")) == 2
    bucket.fs.rm_file(paths[1])
    assert load(f"{bucket.url}/job").notices.empty
    with pytest.raises(ProfileError, match="no file or folder"):
        load(paths[1])


@pytest.mark.parametrize("name", ["a b", "lr[0.1]", "実験", "50%20", "a+b", "a=b&c", "a#b", "why?"])
def test_odd_characters_in_keys(bucket, name):
    path = bucket.put(f"{name}/{name}.json", trace())
    folder = f"{bucket.url}/{name}"
    assert hosts(path) == hosts(folder) == hosts(f"{folder}/*.json") == [name]
    assert list(runs(bucket.url)["path"]) == [folder]


def test_an_archive_and_a_module(bucket, tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as packed:
        packed.writestr("a.json", trace())
    archive = bucket.put("logs.zip", (tmp_path / "logs.zip").read_bytes())
    assert hosts(archive) == hosts(f"zip://::{archive}") == ["a"]
    assert len(nbprofile.load_hlo(bucket.put("m.txt", HLO)).instructions) == 1


def test_workers_read_the_bucket(bucket):
    for rank in range(3):
        bucket.put(f"job/w{rank}.json", trace(rank))
    found = find_runs(f"{bucket.url}/job")[0].files
    assert pickle.loads(pickle.dumps(found[1])).head() == trace(1)
    with ThreadPoolExecutor(2) as pool:
        rows = nbprofile.summarize(f"{bucket.url}/job", executor=pool)
    assert list(rows["events"]) == [EVENTS] * 3


def test_exports(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = load(trace())
    bucket.put("out/page.html", b"old")
    run.to_html(f"{bucket.url}/out/page.html")
    run.to_trace_json(f"{bucket.url}/out/trace.json.gz")
    run.to_parquet(f"{bucket.url}/frames")
    assert bucket.fs.cat_file(f"{bucket.url}/out/page.html").lower().startswith(b"<!doctype html")
    info = {
        key.lower(): value for key, value in bucket.fs.info(f"{bucket.url}/out/page.html").items()
    }
    assert info["contenttype"] == "text/html"
    assert len(load(f"{bucket.url}/out/trace.json.gz").events) == EVENTS
    with bucket.fs.open(f"{bucket.url}/frames/events.parquet") as file:
        assert len(pd.read_parquet(file)) == EVENTS
    assert not os.listdir(tmp_path)


def test_a_recording_is_kept(bucket):
    for name in ("first", "second"):
        with nbprofile.record(f"{bucket.url}/logs", framework="none"), nbprofile.span(name):
            pass
        assert list(load(f"{bucket.url}/logs").spans["span"]) == [name]
    assert len(runs(bucket.url)) == 2


def test_refusals(bucket):
    run = load(bucket.put("job/a.json", trace()))
    with pytest.raises(ProfileError, match="it is a folder"):
        run.to_html(f"{bucket.url}/job")
    missing = f"{bucket.url}-missing/a.json"
    for action in (load, runs, nbprofile.load_hlo, run.to_html):
        with pytest.raises(ProfileError) as refusal:
            action(missing)
        assert refusal.value.path == missing
