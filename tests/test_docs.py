"""The manual and the example scripts match the code."""

import re
import runpy
import sys
from pathlib import Path

from support import write_marked_folder

import activeimg
from activeimg.runs.config import Config
from activeimg.runs.resolve import dotted_keys

ROOT = Path(__file__).parents[1]


def test_every_setting_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    keys = dotted_keys(Config)
    for key in (x for x in keys if not any(other.startswith(f"{x}.") for other in keys)):
        assert f"`{key}`" in text or f"`{key.removeprefix('data.')}`" in text, key


def prose(page):
    """Without its code blocks, where a comment looks like a heading."""
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """The names that GitHub gives its headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md")):
        for file, anchor in re.findall(r"\]\(([^:)#]*)(?:#([^)]+))?\)", prose(page)):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)


def test_the_lightning_script_writes_a_run(tmp_path, monkeypatch):
    write_marked_folder(tmp_path / "cells", per_class=20)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["lightning_script.py", "cells", "run"])
    runpy.run_path(str(ROOT / "experiments" / "lightning_script.py"), run_name="__main__")
    assert activeimg.evaluate("run")["accuracy"] > 0.8
