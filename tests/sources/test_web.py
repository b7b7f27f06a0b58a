"""Web addresses reach the server as they were given, and its failures are named."""

import contextlib
import gzip
import http.server
import io
import socket
import zipfile

import pytest
from pods import EVENTS, served, serving, trace, write

from nbprofile import ProfileError, load, load_hlo, runs, summarize

HLO = b"HloModule m\nENTRY e {\n  ROOT p = f32[2] parameter(0)\n}\n"
SIGNATURE = "?key=a%2Fb%7E%3D&any=*[1]::x&next=http://a/b"


def hosts(source):
    return list(load(source).events["host"].unique())


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        for name, data in files.items():
            packed.writestr(name, data)
    return content.getvalue()


class Signed(http.server.SimpleHTTPRequestHandler):
    """Refuses all but the exact signature and, as a bucket does, hides which files are missing."""

    def send_head(self):
        if not self.path.endswith(SIGNATURE):
            return self.send_error(403)
        return super().send_head()

    def send_error(self, code, *_):
        super().send_error(403)


@pytest.mark.parametrize(
    "path", ["job/w0.json.gz", "job/", "job/w0*", "job/**/w0.json.gz", "a.zip", "a.zip/b c%23"]
)
def test_a_signature_goes_with_every_request(tmp_path, path):
    archive = zipped({"b c#/w0.json": trace()})
    write(tmp_path, {"job/w0.json.gz": gzip.compress(trace()), "a.zip": archive})
    with serving(Signed, directory=tmp_path) as url:
        address = f"{url}/{path}{SIGNATURE}"
        assert hosts(address) == ["w0"]
        assert list(summarize(address)["events"]) == [EVENTS]


def test_the_runs_of_a_signed_archive(tmp_path):
    write(tmp_path, {"a.zip": zipped({"b c#/w0.json": trace(), "50%20?/w1.json": trace()})})
    with serving(Signed, directory=tmp_path) as url:
        found = runs(f"{url}/a.zip{SIGNATURE}").set_index("run")["path"]
        assert found.map(hosts).to_dict() == {"b c#": ["w0"], "50%20?": ["w1"]}


def test_a_signed_module(tmp_path):
    with serving(Signed, directory=write(tmp_path, {"m.txt": HLO})) as url:
        assert len(load_hlo(f"{url}/m.txt{SIGNATURE}").instructions) == 1


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("a b", "a%20b"),
        ("a b", "a b"),
        ("50%20", "50%2520"),
        ("a+b", "a+b"),
        ("é", "é"),
        ("a#b?", "a%23b%3F"),
    ],
)
def test_escapes(tmp_path, name, written):
    with served(write(tmp_path, {f"{name}/{name}.json": trace()})) as url:
        folder = f"{url}/{written}"
        for ending in ("", f"/{written}.json", f"/{written}*", f"/{written}.json#top"):
            assert hosts(folder + ending) == [name]
        assert list(runs(url)["run"]) == list(runs(folder)["run"]) == [name]
        assert hosts(runs(url)["path"][0]) == [name]


def answering(status, content=b"", length=None):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            if length:
                self.send_header("Content-Length", length)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                for at in range(len(content)):
                    self.wfile.write(content[at : at + 1])

    return serving(Handler)


@contextlib.contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("action", [load, load_hlo])
@pytest.mark.parametrize(
    ("server", "said"),
    [
        (lambda: answering(403), "403.*Forbidden"),
        (lambda: answering(503), "503"),
        (lambda: answering(404), "there is no"),
        (lambda: answering(200, b"HloModule", length=1000), "ClientPayloadError"),
        (closed_port, "Connect call failed"),
    ],
)
def test_a_failure_is_named(server, said, action):
    with server() as url, pytest.raises(ProfileError, match=said) as refusal:
        action(f"{url}/job/a.txt")
    assert refusal.value.path == f"{url}/job/a.txt"


def test_a_server_that_states_no_size_and_sends_little_at_a_time():
    with answering(200, zipped({"a.json": trace()})) as url:
        assert hosts(f"{url}/logs") == ["a"]
