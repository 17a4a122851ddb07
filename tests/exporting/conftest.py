import os
from pathlib import Path

import onnxruntime
import pytest
import torch

import activeimg.workflows.export
from activeimg.agents.agent import predicting


@pytest.fixture
def unconverted(monkeypatch):
    """Conversion takes seconds a graph, so a session here runs the graph's module in PyTorch.

    Set ACTIVEIMG_TEST_ALL_ONNX to convert in these tests too.
    """
    if os.environ.get("ACTIVEIMG_TEST_ALL_ONNX"):
        return
    graphs = {}

    def remember(graph):
        key = f"graph {len(graphs)}".encode()
        graphs[key] = graph
        return key

    class Session:
        def __init__(self, path, options):
            self.module = graphs[Path(path).read_bytes()].module

        def run(self, names, inputs):
            with predicting(self.module):
                outputs = self.module({name: torch.tensor(x) for name, x in inputs.items()})
            return [outputs[name].numpy() for name in names]

    monkeypatch.setattr(activeimg.workflows.export, "to_onnx", remember)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
