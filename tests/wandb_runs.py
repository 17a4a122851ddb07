"""Keeping W&B on this machine, and reading its offline runs back. Their format is internal."""

import json
import os
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER, WHOLE, LAST = 32768, 7, 1, 4
FOLDERS = ("CONFIG_DIR", "DATA_DIR", "CACHE_DIR", "DIR")


@contextmanager
def isolated_wandb(home, **variables):
    """No key and no setting of the user's, and a closed loopback port for a server."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB")]:
            patch.delenv(name)
        defaults = {"ERROR_REPORTING": "false", "BASE_URL": "http://127.0.0.1:9"}
        for name, value in (dict.fromkeys(FOLDERS, str(home)) | defaults | variables).items():
            patch.setenv(f"WANDB_{name}", value)
        patch.setenv("NETRC", str(home / "no-netrc"))
        try:
            yield patch
        finally:
            wandb.teardown()


@contextmanager
def refusing_server():
    """The URL of a loopback server that accepts no key."""

    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(401)

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class OfflineRun:
    """One sitting of a run: its `start` record, `config`, history `rows` and `artifacts`."""

    def __init__(self, folder):
        (self.log,), self.files = folder.glob("run-*.wandb"), folder / "files"
        records = list(_records(self.log.read_bytes()))

        def of(kind):
            return [getattr(record, kind) for record in records if record.HasField(kind)]

        self.start, self.exits = of("run")[0], [x.exit_code for x in of("exit")]
        self.config = _values(x for part in (self.start.config, *of("config")) for x in part.update)
        self.summary = _values(x for part in of("summary") for x in part.update)
        self.rows = [_values(history.item) for history in of("history")]
        self.artifacts = [x for x in of("artifact") if x.type == "model"]
        self.keys = {key for row in self.rows for key in row}

    def column(self, key):
        return [row[key] for row in self.rows if key in row]

    def media(self, key):
        (logged,) = self.column(key)
        item = logged.get("videos", [logged])[0]
        return self.files / (item.get("path") or item["filenames"][0])

    def table(self, key):
        content = json.loads(self.media(key).read_bytes())
        return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]


def offline_runs(folder):
    """Oldest first."""
    return [OfflineRun(path) for path in sorted((folder / "wandb").glob("offline-run-*"))]


def _records(raw):
    at, body = HEADER, b""
    while at + HEADER <= len(raw):
        if 0 < (left := -at % BLOCK) < HEADER:
            at += left
            continue
        _, size, kind = struct.unpack_from("<IHB", raw, at)
        body += raw[at + HEADER : at + HEADER + size]
        at += HEADER + size
        if kind in (WHOLE, LAST):
            yield Record.FromString(body)
            body = b""


def _values(items):
    values = {}
    for item in items:
        *outer, key = item.nested_key or [item.key]
        inner = values
        for name in outer:
            inner = inner.setdefault(name, {})
        inner[key] = json.loads(item.value_json)
    return values
