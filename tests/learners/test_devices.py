"""What other devices ask of the code, checked with stand-ins on the CPU."""

from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock, create_autospec

import pytest
import torch
from support import led_config, small_config
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import activeimg
from activeimg import UserError
from activeimg.learners import fitting, graphs
from activeimg.optics import specimens
from activeimg.precision import full_precision

DOUBLES = torch.float64, torch.complex128


class NoDoubles(TorchDispatchMode):
    """Like Apple's MPS."""

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        result = kernel(*args, **(kwargs or {}))
        assert not any(getattr(x, "dtype", None) in DOUBLES for x in tree_leaves(result)), kernel
        return result


@pytest.mark.parametrize("kind", ["a2c", "ppo", "dqn", "alphazero", "phase", "stain"])
def test_no_step_makes_a_float64_tensor(kind, marked_folder):
    shared = {"data__path": marked_folder, "stop__rule": "learned"}
    limits = {"shift": 0.1, "rotation": 20, "gain": 0.1}
    if kind in ("phase", "stain"):
        limits |= {"led_brightness": 0.1, "led_shift_mm": 0.2}
        config = led_config(specimen__model=kind, augment=limits, data__size=12, **shared)
    else:
        sensor = {"preview": 4, "scales": 2, "patch": 4}
        config = small_config(learner=kind, sensor=sensor, augment=limits, **shared)
    data = activeimg.SpecimenDataModule(config)
    learner = activeimg.new_learner(config, data.summary)
    batch = [torch.tensor(x[::20]) for x in (data.specimens.images, data.specimens.labels)]
    assert not any(x.dtype in DOUBLES for x in (*learner.parameters(), *learner.buffers()))
    specimens._channel_shares.cache_clear()
    with NoDoubles():
        optimiser = learner.configure_optimizers()
        learner.update(*batch, torch.Generator().manual_seed(0))[0].backward()
        optimiser.step()
        assert learner.score(batch, 0)["loss"].isfinite()


@pytest.mark.parametrize("kind", ["cpu", "cuda", "mps", "xpu"])
def test_full_precision_switches_off_the_autocast_of_its_own_device(kind):
    values = SimpleNamespace(device=torch.device(kind), is_meta=False)
    torch.set_autocast_enabled(kind, True)
    try:
        with full_precision(values):
            assert not torch.is_autocast_enabled(kind)
        assert torch.is_autocast_enabled(kind)
    finally:
        torch.set_autocast_enabled(kind, False)


@pytest.fixture
def gpus(monkeypatch):
    """Two GPUs, on which a kernel fails with the message given, if any."""

    def install(failure):
        def ones(*_, device):
            if failure:
                raise torch.AcceleratorError(f"CUDA error: {failure}")
            return torch.zeros(1)

        cuda = SimpleNamespace(
            is_available=lambda: True, device_count=lambda: 2, get_device_name=lambda _: "GTX 1080"
        )
        monkeypatch.setattr(fitting, "torch", SimpleNamespace(cuda=cuda, ones=ones, __version__=2))
        fitting._has_kernels.cache_clear()

    yield install
    fitting._has_kernels.cache_clear()


def test_a_gpu_is_taken_only_if_torch_has_kernels_for_it(gpus, caplog):
    auto = small_config(training__device="auto")
    gpus(None)
    assert fitting.choose_device(auto) == "cuda"

    gpus("no kernel image is available for execution on the device")
    assert fitting.choose_device(auto) == fitting.choose_device(auto) == "cpu"
    assert caplog.text.count("no kernels for the GTX 1080") == 1
    for change in ({"device": "cuda"}, {"devices": 2}):
        with pytest.raises(UserError, match="cannot run on this GPU"):
            fitting.choose_device(auto.changed(training=change))

    gpus("out of memory")
    with pytest.raises(RuntimeError, match="out of memory"):
        fitting.choose_device(auto)


def test_a_capture_lets_other_threads_call_cuda(monkeypatch):
    capture = create_autospec(torch.cuda.graph.__init__)  # so that torch's signature is checked

    def graph(*arguments, **options):
        capture(None, *arguments, **options)
        return nullcontext()

    monkeypatch.setattr(torch.cuda, "CUDAGraph", MagicMock())
    monkeypatch.setattr(torch.cuda, "graph", graph)
    assert graphs.CudaGraphs().capture(lambda: 5, torch.Generator())[1] == 5
    assert capture.call_args.kwargs["capture_error_mode"] == "thread_local"
