"""The captured step, under a stand-in for CUDA graphs that runs on the CPU.

Like a graph, it records each kernel with its very tensors and constants, and replays only those.
It cannot show that CUDA accepts the capture.
"""

import lightning
import pytest
import torch
from support import led_config, small_config
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import activeimg
from activeimg.learners import graphs

# They wait for the device, or bring a value from the host.
UNCAPTURABLE = ("_local_scalar_dense", "nonzero", "lift_fresh", "equal", "unique", "masked_select")
STEPS = 12


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels = []

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        assert not any(name in kernel.name() for name in UNCAPTURABLE), kernel
        result = kernel(*args, **(kwargs or {}))
        if not (kernel.is_view or torch.Tag.inplace_view in kernel.tags):
            self.kernels.append((kernel, args, kwargs or {}, result))
        return result


class CpuGraphs:
    replays = 0

    def is_available(self, device):
        return True

    def warm_up(self, work):
        return work()

    def capture(self, work, generator):
        with Recorder() as recorder:
            result = work()

        @torch.no_grad()
        def replay():
            self.replays += 1
            # Here recording has done the first step's work already.
            for kernel, args, kwargs, kept in recorder.kernels if self.replays > 1 else ():
                new = kernel(*args, **kwargs)
                for old, value in zip(tree_leaves(kept), tree_leaves(new), strict=True):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != value.data_ptr():
                        old.copy_(value)

        return replay, result


def fit(config, steps=STEPS, checkpoint=None, **options):
    data = activeimg.SpecimenDataModule(config)
    data.batches_per_epoch = STEPS
    learner = activeimg.ActorCritic(config, data.summary)
    stop = lightning.pytorch.callbacks.LambdaCallback(
        on_train_batch_end=lambda trainer, *_: setattr(
            trainer, "should_stop", trainer.global_step == steps
        )
    )
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(
        max_steps=STEPS,
        accelerator="cpu",
        callbacks=[stop],
        limit_val_batches=0,
        **quiet,
        **options,
    )
    trainer.fit(learner, data, ckpt_path=checkpoint)
    return learner, trainer


@pytest.fixture
def backend(monkeypatch):
    monkeypatch.setattr(graphs, "BACKEND", CpuGraphs())
    return graphs.BACKEND


@pytest.fixture(params=["patches", "leds", "simulated within the step"])
def config(request, marked_folder, bar_folder):
    limits = {"shift": 0.1, "rotation": 20, "gain": 0.1}
    if request.param == "patches":
        sensor = {"preview": 4, "scales": 2, "patch": 4}
        return small_config(data__path=marked_folder, sensor=sensor, augment=limits)
    limits |= {"led_brightness": 0.1, "led_shift_mm": 0.2}
    reuse, model = (8, "phase") if request.param == "leds" else (1, "stain")
    return led_config(
        data__path=bar_folder,
        augment=limits,
        stop__rule="learned",
        training__stack_reuse=reuse,
        specimen__model=model,
    )


def same_weights(first, second):
    pairs = zip(first.parameters(), second.parameters(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def test_replayed_steps_equal_eager_ones(config, backend):
    """So each replay has new random numbers, a new batch and a new learning rate."""
    eager, _ = fit(config)
    captured, trainer = fit(config.changed(training={"cuda_graph": True}))
    assert backend.replays == STEPS - graphs.WARM_UP_STEPS
    assert trainer.global_step == STEPS
    assert same_weights(captured, eager)
    assert captured.history == eager.history


def test_a_checkpoint_of_captured_steps_resumes(marked_folder, backend, tmp_path):
    config = small_config(data__path=marked_folder, training__cuda_graph=True)
    fit(config, steps=6)[1].save_checkpoint(tmp_path / "half.ckpt")
    backend.replays = 0
    resumed, _ = fit(config, checkpoint=tmp_path / "half.ckpt")
    assert backend.replays == 6 - graphs.WARM_UP_STEPS
    assert same_weights(resumed, fit(config.changed(training={"cuda_graph": False}))[0])


def test_a_step_that_cannot_be_captured_runs_eagerly_and_says_why(marked_folder, caplog):
    learner, _ = fit(small_config(data__path=marked_folder, training__cuda_graph=True), steps=2)
    assert learner.batches_seen == 2
    assert "eager steps, with no CUDA graph: it is not on a GPU" in caplog.text
