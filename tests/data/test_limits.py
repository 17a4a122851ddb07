"""Input past each stated limit is refused, in a process that could not hold it."""

import io
import json
import struct
import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from openpyxl import Workbook

from activeimg.data import tables

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

CAPPED_READER = """
import json, resource, sys
import openpyxl
from activeimg.data import DataConfig, load_specimens
from activeimg.errors import UserError

with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + 400 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
messages = []
for source, path in json.loads(sys.argv[1]):
    try:
        messages.append(f"read {len(load_specimens(DataConfig(source=source, path=path)))}")
    except (UserError, MemoryError) as error:
        messages.append(repr(error))
print(json.dumps(messages))
"""
ROW = "<row r='{}'><c r='{}' t='inlineStr'><is><t>{}</t></is></c></row>"


def npy_header(shape, dtype="u1"):
    file = io.BytesIO()
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def npz(images, labels, label_type="u1"):
    return zipped({"images.npy": npy_header(images), "labels.npy": npy_header(labels, label_type)})


def workbook(rows, prologue=""):
    file = io.BytesIO()
    Workbook().save(file)
    with ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    sheet = f"{prologue}<worksheet xmlns='{space}'><sheetData>{rows}</sheetData></worksheet>"
    return zipped(members | {"xl/worksheets/sheet1.xml": sheet})


def test_input_past_a_limit_is_refused_within_400_mb(tmp_path):
    png = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sIIBB", 13, b"IHDR", 10**5, 10**5, 8, 0)
    too_long = tables.MAX_BYTES + 1
    cases = {
        "png.csv": (b"file,label\na/huge.png,x\n", "past the limit of 300,000,000"),
        "long.csv": (b"x" * too_long, "limit of 20 MB"),
        "rows.csv": (b"file,label\n" + b"a,b\n" * 4_000_000, "limit of 1,048,576 rows"),
        "columns.csv": (b"file,label" + b"," * 10**7, "limit of 16,384 columns"),
        "packed.xlsx": (workbook(" " * too_long), "20 MB unpacked"),
        "entities.xlsx": (workbook("", "<!DOCTYPE w [<!ENTITY a 'b'>]>"), "XML entities"),
        "rows.xlsx": (workbook(ROW.format(10**9, "A1", "x")), "1,048,576 rows"),
        "wide.xlsx": (
            workbook("".join(ROW.format(n, f"XFD{n}", "x") for n in range(1, 1999))),
            "20 MB",
        ),
        "many.npz": (npz((10**9, 1, 1), (10**9,)), "limit of 2,000,000"),
        "wide.npz": (npz((2, 10**5, 10**5), (2,)), "limit of 300,000,000"),
        "labels.npz": (npz((2, 4, 4), (2, 10**9)), "limit of 100,000,000 values"),
        "texts.npz": (npz((9, 4, 4), (9,), "U100000000"), "limit of 100,000,000 values"),
        "header.npz": (zipped({"images.npy": b"\x93NUMPY\2\0\xff\xff\xff\xff"}), "corrupt"),
        "cells.zip": (zipped({"Uninfected/C1.png": bytes(too_long)}), "20 MB for a cell"),
        "frames.npy": (npy_header((20_000, 4, 4)), "10,000 frames"),
        "stacks.npy": (npy_header((10**8, 28, 28, 96)), "10,000,000 for one file"),
    }
    (tmp_path / "a").mkdir()
    (tmp_path / "a/huge.png").write_bytes(png)
    sources = {"zip": "malaria", "npy": "led-stacks"}
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content)
    jobs = [(sources.get(name[-3:], "images"), str(tmp_path / name)) for name in cases]
    output = subprocess.check_output([sys.executable, "-c", CAPPED_READER, json.dumps(jobs)])
    answers = zip(cases.items(), json.loads(output), strict=True)
    assert {name: answer for (name, (_, limit)), answer in answers if limit not in answer} == {}
