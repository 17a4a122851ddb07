"""The manual's scope files work, the Micro-Manager one on the real demo adapters."""

import re
import shlex
import shutil
from pathlib import Path

import mm_test_adapters
from instruments import events, results
from support import QUICK

import activeimg
from activeimg.cli.main import main
from activeimg.hardware.scope import ScopeConfig, load_scope
from activeimg.runs.resolve import dotted_keys

DOCS = Path(__file__).parents[2] / "docs"
DEMO_RIG = """
Device,Hub,DemoCamera,DHub
Device,Cam,DemoCamera,DCam
Device,XY,DemoCamera,DXYStage
Device,Lamp,DemoCamera,DShutter
Parent,Cam,Hub
Parent,XY,Hub
Parent,Lamp,Hub
Property,Core,Initialize,1
Property,Core,Camera,Cam
Property,Core,XYStage,XY
Property,Core,Shutter,Lamp
Property,Cam,PixelType,16bit
"""


def test_every_key_is_documented():
    text = "".join(
        (DOCS / page).read_text(encoding="utf-8") for page in ("scope-file.md", "drivers.md")
    )
    assert [key for key in dotted_keys(ScopeConfig) if "." in key and f"`{key}`" not in text] == []


def test_the_serial_example_is_read_with_paths_beside_it():
    scope = load_scope(DOCS / "scopes" / "illuminate.yaml")
    assert (scope.illuminate.colour, Path(scope.calibration).parent) == ("green", DOCS / "scopes")


def test_the_virtual_example_runs(led_run, tmp_path):
    assert (
        activeimg.acquire(led_run, scope=DOCS / "scopes" / "virtual.yaml", out=tmp_path, limit=3)[
            "n"
        ]
        == 3
    )


def test_the_example_instrument_passes_the_check_and_acquires(marked_run, tmp_path):
    scope = DOCS / "scopes" / "own.yaml"
    assert len(activeimg.check(scope=scope)["passed"]) == 5
    activeimg.acquire(marked_run, scope=scope, out=tmp_path)
    assert results(tmp_path)[0]["label"] == "unreadable"  # its frames are an even grey


def test_the_micro_manager_example_drives_the_demo_rig(bar_folder, tmp_path):
    run = activeimg.train("images", data=bar_folder, out=tmp_path / "run", overrides=QUICK)
    (tmp_path / "demo.cfg").write_text(DEMO_RIG, encoding="utf-8")
    (tmp_path / "places.tsv").write_text(
        "name\tx\ty\nfirst\t10\t20\nsecond\t30\t20\n", encoding="utf-8"
    )
    overrides = {
        "micro_manager.config": tmp_path / "demo.cfg",
        "micro_manager.adapters": mm_test_adapters.device_adapter_path(),
        "camera": {"binning": "sum", "white_count": 65_535},
    }
    job = {"positions": tmp_path / "places.tsv", "early_stop": False, "out": tmp_path / "out"}
    scope = DOCS / "scopes" / "micro-manager.yaml"
    totals = activeimg.acquire(run, scope=scope, overrides=overrides, **job)

    assert [row["file"] for row in results(tmp_path / "out")] == ["first", "second"]
    assert totals["exposures"] - totals["checking_exposures"] == 10
    assert totals["frozen"] == 2  # this camera draws the same picture every time
    assert {frame["region"][4] for frame in events(tmp_path / "out", "frame")} >= {2}
    assert activeimg.replay(run, tmp_path / "out") == {"n": 2, "different": []}


def test_the_manuals_recipe_checks_the_stock_demo_configuration(tmp_path, monkeypatch, capsys):
    text = (DOCS / "drivers.md").read_text(encoding="utf-8")
    recipe = re.search(r"```sh\n(pip install mm-test-adapters\n.*?)```", text, re.DOTALL)
    _, copying, checking = map(shlex.split, recipe[1].splitlines())
    shutil.copytree(DOCS / "scopes", tmp_path / "docs" / "scopes")
    monkeypatch.chdir(tmp_path)
    exec(copying[-1], {})

    assert main(checking[1:]) == 0
    printed = capsys.readouterr()
    assert "regions and binnings" in printed.out and "brightens" not in printed.out
    assert "not checked" in printed.err
