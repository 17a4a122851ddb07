"""What the memory limits are, and what becomes of an allocation past them."""

import numpy as np
import pytest
import torch

from activeimg import memory
from activeimg.errors import UserError


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/job/step", {"job/memory.max": "300000000", "job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "300000000"}),
        ("5:cpu:/x\n4:memory:/docker/abc\n0::/", {"memory/memory.limit_in_bytes": "300000000"}),
    ],
)
def test_the_limit_of_a_container_or_a_job_counts(membership, limits, tmp_path, monkeypatch):
    for name, content in {"cgroup": membership, "status": "RssAnon:\t 1000 kB", **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "PROCESS", tmp_path)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.free_memory() == 300_000_000 - 1_024_000
    with pytest.raises(
        UserError, match=r"It would take about 0\.5 GB.* 0\.3 GB is available\. Fix"
    ):
        memory.check_memory(5e8, "It", "Fix it.")


@pytest.mark.parametrize("library", [np, torch])
def test_a_failed_allocation_names_the_settings_and_other_errors_pass(library):
    with pytest.raises(UserError, match=r"training\.batch_size"), memory.refusing_excess():
        library.empty(2**55)
    with pytest.raises(RuntimeError, match="size"), memory.refusing_excess():
        torch.ones(2) + torch.ones(3)
