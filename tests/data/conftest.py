import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from activeimg.data import malaria, mnist


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of the test's own."""
    monkeypatch.setenv("ACTIVEIMG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    """The classes `a` and `b`, each with eight grey 10×12 PNG files."""
    random = np.random.default_rng(0)
    root = tmp_path / "cells"
    for name in "ab":
        (root / name).mkdir(parents=True)
        for index in range(8):
            pixels = random.integers(0, 256, (10, 12), dtype=np.uint8)
            Image.fromarray(pixels).save(root / name / f"p{index}.png")
    return root


@pytest.fixture
def served(tmp_path, monkeypatch, cache):
    """A folder on a loopback server that stands in for both download sites."""
    root = tmp_path / "served"
    root.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(mnist, "URL", url)
        monkeypatch.setattr(malaria, "URL", f"{url}cell_images.zip")
        yield root
        server.shutdown()
