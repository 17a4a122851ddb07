"""`activeimg demo`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from activeimg.workflows.compare import compare


def demo(
    out: str | Path = "activeimg-demo",
    *,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Compare every policy on built-in synthetic blood cells. Returns what `compare` does."""
    return compare("demo", out=out, overrides=overrides, resume=resume, overwrite=overwrite)
