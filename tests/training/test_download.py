"""Finding named datasets, and downloading them from a local server."""

import http.server
import io
import threading

import numpy as np
import pytest

from fastppr import data
from fastppr.data import named


def npz(edges):
    buffer = io.BytesIO()
    np.savez(buffer, edges=edges)
    return buffer.getvalue()


CONTENT = npz([[0, 1], [1, 2]])


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(CONTENT))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("FASTPPR_DATA", raising=False)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def server(cache, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, CONTENT
        source = named.RemoteFile(
            f"http://127.0.0.1:{server.server_port}/", named.blob_sha1(CONTENT)
        )
        monkeypatch.setattr(named, "REMOTE_FILES", {"toy": source})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_checksum_is_gits():
    assert named.blob_sha1(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_a_dataset_is_downloaded_once(server, cache):
    assert [data.load("toy").num_nodes for _ in range(2)] == [3, 3]
    assert server.requests == 1
    assert [(path.name, path.read_bytes()) for path in cache.iterdir()] == [("toy.npz", CONTENT)]


@pytest.mark.parametrize(
    "status, body, cause",
    [(200, CONTENT[::-1], "checksum"), (200, CONTENT[:50], "IncompleteRead"), (404, b"", "404")],
    ids=["altered", "cut short", "missing"],
)
def test_a_bad_download_leaves_nothing_and_says_where_the_file_goes(
    server, cache, status, body, cause
):
    server.status, server.body = status, body
    with pytest.raises(OSError, match=cause) as caught:
        data.load("toy")
    assert str(cache / "toy.npz") in str(caught.value)
    assert named.REMOTE_FILES["toy"].url in str(caught.value)
    assert not list(cache.glob("*"))


def test_offline_the_error_names_the_users_folder(server, tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise OSError("Network is unreachable")

    monkeypatch.setattr("requests.get", offline)
    monkeypatch.setenv("FASTPPR_DATA", str(tmp_path))
    with pytest.raises(OSError, match="unreachable") as caught:
        data.load("toy")
    assert f"save it as {tmp_path / 'toy.npz'}" in str(caught.value)


def test_a_file_that_the_user_placed_wins_and_is_not_verified(server, tmp_path, monkeypatch):
    (tmp_path / "toy.npz").write_bytes(npz([[0, 1]]))
    monkeypatch.setenv("FASTPPR_DATA", str(tmp_path))
    assert data.load("toy").num_nodes == 2
    assert server.requests == 0


def test_an_unknown_name_lists_the_known_ones(cache):
    with pytest.raises(ValueError, match="unknown dataset 'coraml': expected demo, cora_ml"):
        data.load("coraml")
