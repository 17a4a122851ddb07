"""Names and replies are shown on a terminal, never obeyed by it."""

import csv
import io
import json
import re
import sys
import unicodedata
import warnings
from contextlib import redirect_stderr, redirect_stdout

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import QUICK_FLAGS, bar_images

import activeimg
from activeimg.cli.main import main
from activeimg.terminal import guarded, plain_notes

NAMES = ("a\x1b]0;title\x07", "b\x1b[41m\x9b2J\x08\r\u202e.")
RICH_CODES = re.compile(r"\x1b\[(?!41m)[\d;?]*[mhlAK]|\r")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def controls(text):
    return {x for x in text if unicodedata.category(x) == "Cc" or x == "\u202e"} - {"\n", "\t"}


def call(*arguments, stream=Terminal):
    with redirect_stdout(stream()) as output, redirect_stderr(stream()) as errors:
        status = main([str(argument) for argument in arguments])
    return status, output.getvalue(), errors.getvalue()


@pytest.fixture(autouse=True)
def capable_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A folder whose classes and files have control characters in their names, and its run."""
    if sys.platform == "win32":
        pytest.skip("Windows allows no such file names")
    root = tmp_path_factory.mktemp("hostile")
    for number, (image, label) in enumerate(zip(*bar_images(40), strict=True)):
        (folder := root / "data" / NAMES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(folder / f"{NAMES[0]}{number}.png")
    status, _, errors = call(
        "train", "images", "--data", root / "data", "--out", root / "run", *QUICK_FLAGS
    )
    assert status == 0, errors
    return root / "data", root / "run"


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_the_guard_passes_text_and_no_control_character(text):
    guarded(stream := io.StringIO(newline="")).write(text)
    assert not controls(stream.getvalue())
    assert stream.getvalue() == text or not text.isprintable()


def test_no_command_sends_a_names_control_characters_to_the_terminal(hostile, tmp_path):
    data, run = hostile
    for command in (
        ("inspect", data),
        ("evaluate", run),
        ("predict", run, data),
        ("acquire", run, "--scope=virtual", "--limit=1", "--live", "--out", tmp_path / "record"),
        ("evaluate", tmp_path / NAMES[1]),
        ("inspect", data, f"--data.{NAMES[1]}", "1"),
    ):
        shown = "".join(call(*command)[1:])
        assert not controls(RICH_CODES.sub("", shown)), command
        assert r"\x1b" in shown, command
        assert r"\x1b[?25" not in shown, "rich's own codes must still draw"


def test_piped_data_keeps_its_names(hostile):
    data, run = hostile
    files = {str(file) for file in data.rglob("*.png")}
    rows = csv.DictReader(
        io.StringIO(call("predict", run, data, stream=io.StringIO)[1], newline="")
    )
    assert {row["file"] for row in rows} == files
    printed = call("predict", run, data, "--json")[1]
    assert {row["file"] for row in json.loads(printed)["predictions"]} == files
    assert not controls(printed)


def test_warnings_prints_and_device_errors_are_plain_lines(monkeypatch):
    def check(**_):
        warnings.warn(f"Odd {NAMES[0]}.", stacklevel=1)
        print(NAMES[0])
        raise activeimg.DeviceError(f"It replied {NAMES[0]}")

    monkeypatch.setattr(activeimg, "check", check)
    name = r"a\x1b]0;title\x07"
    expected = f"Odd {name}.\n{name}\nactiveimg: It replied {name}\n"
    assert call("check", "--scope", "any") == (1, "", expected)

    with redirect_stderr(Terminal()) as errors:
        sys.excepthook(KeyError, RuntimeError(NAMES[0]), None)
    assert errors.getvalue() == f"RuntimeError: {name}\n"


def test_other_libraries_bars_and_coloured_logs_stay_readable():
    with redirect_stderr(Terminal(newline="")) as errors, plain_notes():
        sys.stderr.write("\r 50%")
        sys.stderr.write("\x1b[33;20mNo device\x1b[0m\n")
    assert errors.getvalue() == "\r 50%No device\n"
