"""From a graph's module to the bytes of a self-contained ONNX file."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from typing import TYPE_CHECKING

import torch

from activeimg.agents.agent import predicting
from activeimg.errors import UserError
from activeimg.exporting.graphs import Graph, Tensors
from activeimg.tasks.own_code import blaming

if TYPE_CHECKING:
    from onnx import ModelProto

PACKAGES = ("onnx", "onnxscript", "onnxruntime")
OPSET = 18
IR_VERSION = 10  # onnx's own default can be newer than any onnxruntime reads
# The other outputs are rounded or chosen, so a near tie can rightly change them.
SMOOTH_OUTPUTS = (
    "probabilities",
    "confidence",
    "action_probabilities",
    "next_memory",
    "next_features",
)
TOLERANCE = 0.01  # of an output's largest value


def check_packages() -> None:
    if missing := [name for name in PACKAGES if find_spec(name) is None]:
        raise UserError(f'Export needs {", ".join(missing)}: pip install "activeimg[export]"')


def to_onnx(graph: Graph) -> bytes:
    advice = (
        "Nothing was written. A classifier.model must be under 2 GB, and take no branch that "
        "depends on its input's values."
    )
    with blaming("ONNX cannot hold this agent", advice):
        with _quietly():
            model = _traced(graph) if graph.inputs else _constant(graph.outputs)
        model.ir_version = IR_VERSION
        content = model.SerializeToString()
        check_agreement(content, graph)
    return content


def check_agreement(content: bytes, graph: Graph) -> None:
    """Run a file on the graph's example, as the exporter can mistranslate without a word."""
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3  # errors only
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    names = [name for name in SMOOTH_OUTPUTS if name in graph.outputs]
    found = session.run(names, {name: x.numpy() for name, x in graph.inputs.items()})
    for name, value in zip(names, found, strict=True):
        expected = graph.outputs[name]
        margin = TOLERANCE * float(expected.abs().max())
        if not torch.allclose(torch.from_numpy(value), expected, atol=margin):
            raise UserError(
                f"The exported graph and the agent differ in {name}, so nothing was written. "
                "Upgrade torch, onnxscript and onnxruntime, and export again."
            )


def _traced(graph: Graph) -> "ModelProto":
    from activeimg.exporting.operators import TRANSLATIONS

    with predicting(graph.module):
        program = torch.onnx.export(
            graph.module,
            kwargs={"inputs": graph.inputs},
            input_names=list(graph.inputs),
            output_names=list(graph.outputs),
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces, and with them the paths of this machine.
    body = model.graph
    for part in (body, *body.node, *body.input, *body.output, *body.value_info, *body.initializer):
        part.ClearField("metadata_props")
    return model


def _constant(outputs: Tensors) -> "ModelProto":
    """A graph without inputs needs no tracing, which takes seconds."""
    from onnx import helper, numpy_helper

    values = {name: numpy_helper.from_array(x.numpy(force=True)) for name, x in outputs.items()}
    nodes = [helper.make_node("Constant", [], [name], value=x) for name, x in values.items()]
    ends = [helper.make_tensor_value_info(name, x.data_type, x.dims) for name, x in values.items()]
    body = helper.make_graph(nodes, "start", [], ends)
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)])


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks of its own insides, which a user can do nothing about."""
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
