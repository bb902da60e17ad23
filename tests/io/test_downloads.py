import dataclasses
import functools
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest

from riskcert.errors import RiskcertError
from riskcert.io.downloads import SOURCES, Source, fetch
from riskcert.io.sources import ReadOptions

ROWS = b"1.5,0\n2.5,1\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and its address on a loopback server."""
    monkeypatch.delenv("RISKCERT_DATA", raising=False)
    monkeypatch.setenv("RISKCERT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def publish(served, monkeypatch):
    def publish(file, content):
        folder, address = served
        if file.endswith(".zip"):
            with zipfile.ZipFile(folder / file, "w") as archive:
                archive.writestr("inner/toy.data", content)
        else:
            (folder / file).write_bytes(content)
        files = {"toy.data": hashlib.sha256(ROWS).hexdigest()}
        monkeypatch.setitem(SOURCES, "toy", Source("toy.csv", ReadOptions(), f"{address}/{file}", files, "size,class"))
        return folder / file

    return publish


@pytest.mark.parametrize("file", ["toy.data", "toy.zip"])
def test_a_download_is_checked_and_kept(file, publish):
    path = publish(file, ROWS)
    assert fetch("toy").X.to_dict(as_series=False) == {"size": [1.5, 2.5]}
    path.unlink()
    assert fetch("toy").y.tolist() == [0, 1]


@pytest.mark.parametrize("file", ["toy.data", "toy.zip"])
def test_other_bytes_are_refused_and_not_kept(file, publish, tmp_path):
    publish(file, ROWS + b"3.5,1\n")
    with pytest.raises(RiskcertError, match="published checksum"):
        fetch("toy")
    assert not list((tmp_path / "cache" / "toy").iterdir())


def test_a_failed_download_says_which_file_to_put_where(publish):
    publish("toy.data", ROWS).unlink()
    with pytest.raises(RiskcertError, match=r"404.*RISKCERT_DATA to a folder that holds toy\.csv"):
        fetch("toy")


def test_names_that_cannot_be_downloaded(served):
    with pytest.raises(RiskcertError, match=r"uci/infrared\.csv.*RISKCERT_DATA"):
        fetch("infrared")
    with pytest.raises(RiskcertError, match="Choose from mnist"):
        fetch("iris")


@pytest.mark.parametrize("name", ["airfoil", "parkinson", "banknote", "mushroom", "spambase", "adult", "mnist"])
def test_the_published_files_equal_the_local_ones(name, real_data, served, monkeypatch):
    folder, address = served
    for file in SOURCES[name].files:
        (folder / file).symlink_to(real_data / ("mnist" if name == "mnist" else "as-downloaded") / file)
    monkeypatch.setitem(SOURCES, name, dataclasses.replace(SOURCES[name], address=address + "/{file}"))
    downloaded = fetch(name)
    monkeypatch.setenv("RISKCERT_DATA", str(real_data))
    local = fetch(name)
    assert np.array_equal(downloaded.y, local.y)
    assert np.array_equal(downloaded.X, local.X) if name == "mnist" else downloaded.X.equals(local.X)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("infrared", (1020, 33)), ("parkinson", (5875, 19)), ("concrete", (1030, 8)), ("amazon_polarity", (6459, 1))],
)
def test_leaking_columns_are_dropped(name, shape, real_data, monkeypatch):
    monkeypatch.setitem(SOURCES, name, dataclasses.replace(SOURCES[name], files={}))  # never download
    assert fetch(name).X.shape == shape
