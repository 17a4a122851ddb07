import ast
import subprocess
import sys
from pathlib import Path

import activeimg

LAYERS = [
    {"cli"},
    {"workflows"},
    {"learners", "reporting", "exporting", "gym"},
    {"hardware"},
    {"evaluation"},
    {"runs"},
    {"tasks"},
    {"episodes"},
    {"agents", "sensors"},
    {"optics"},
    {"data", "mdp"},
    {"errors", "files", "memory", "precision", "terminal"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def test_imports_point_one_way():
    root = Path(activeimg.__file__).parent
    for file in root.glob("*/**/*.py"):
        importer = file.relative_to(root).parts[0]
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("activeimg."):
                imported = node.module.split(".")[1]
                assert imported == importer or DEPTH[imported] > DEPTH[importer], file


def modules_after(*arguments):
    script = (
        "import atexit, sys; from activeimg.cli.main import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "sys.exit(main())"
    )
    command = [sys.executable, "-c", script, *arguments]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())


def test_predict_imports_no_training_library(marked_run, marked_folder):
    modules = modules_after("predict", marked_run.folder.path, marked_folder / "red" / "0.png")
    assert "torch" in modules
    assert not modules & {"lightning", "torchmetrics", "torchvision", "wandb", "matplotlib"}


def test_the_virtual_scope_needs_no_training_library_and_no_extra(led_run, tmp_path):
    modules = modules_after(
        "acquire", led_run.folder.path, "--scope=virtual", "--limit=1", "--out", tmp_path
    )
    assert not modules & {"lightning", "torchmetrics", "torchvision", "pymmcore_plus", "serial"}


def test_help_and_inspect_import_no_torch(marked_folder):
    assert not modules_after("--help") & {"torch", "numpy"}
    assert "torch" not in modules_after("inspect", marked_folder)
