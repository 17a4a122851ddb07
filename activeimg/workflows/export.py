"""`activeimg export`."""

import io
from pathlib import Path
from typing import Any

from activeimg.exporting.conversion import check_packages, to_onnx
from activeimg.exporting.description import describe
from activeimg.exporting.graphs import episode_graphs
from activeimg.exporting.sequence import Table, sequence_table
from activeimg.files import locked
from activeimg.reporting.text import inert, write_rows
from activeimg.runs.export_folder import GRAPH_FILES, SEQUENCE, ExportFolder
from activeimg.runs.run import Run, load_run


def export(
    run: str | Path | Run, *, out: str | Path | None = None, allow_import: bool = False
) -> dict[str, Any]:
    """Write a run's agent as ONNX, with a description, and a table if its sequence is fixed.

    Args:
        out: A folder, by default `export` in the run's. An earlier export there is replaced.

    Returns:
        `files`, the paths written.
    """
    check_packages()
    run = load_run(run, allow_import=allow_import)
    folder = ExportFolder(run.folder.export if out is None else out)
    graphs, table = episode_graphs(run), sequence_table(run)
    tables = {} if table is None else {SEQUENCE: _as_csv(table)}
    with locked(folder.path):
        folder.replaceable([*map(GRAPH_FILES.__getitem__, graphs), *tables])  # before the slow part
        models = {GRAPH_FILES[name]: to_onnx(graph) for name, graph in graphs.items()}
        files = folder.write(describe(run, graphs), models | tables)
    return {"files": [str(file) for file in files]}


def _as_csv(table: Table) -> bytes:
    text = io.StringIO()
    write_rows(([inert(str(cell)) for cell in row] for row in table), text)
    return text.getvalue().encode()
