"""A user's own script, with a stock Trainer."""

import csv

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from support import MARK_CLASSES, QUICK, random_images, small_config, summary
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import activeimg
from activeimg import ActorCritic, DataSummary, SpecimenDataModule, UserError
from activeimg.learners.batches import TrainingBatches


@pytest.fixture
def data(marked_folder):
    return SpecimenDataModule(activeimg.load_config("images", data=marked_folder, overrides=QUICK))


@pytest.fixture
def make_trainer(tmp_path):
    return lambda **options: lightning.Trainer(
        **{"default_root_dir": tmp_path, "accelerator": "cpu", "logger": False, **options}
    )


def own_loader(data, split, transform=lambda images: images / 255):
    indices = data.splits[split]
    images, labels = data.specimens.images[indices], data.specimens.labels[indices]
    dataset = TensorDataset(transform(torch.from_numpy(images)), torch.from_numpy(labels))
    return DataLoader(dataset, batch_size=25, shuffle=split == "train")


def test_fit_validate_test_predict_and_save(data, make_trainer, tmp_path):
    model = ActorCritic(data.config, data.summary)
    best = ModelCheckpoint(monitor="val/accuracy", mode="max")
    callbacks = [best, EarlyStopping("val/loss", patience=50), LearningRateMonitor()]
    logger = CSVLogger(tmp_path)
    trainer = make_trainer(max_epochs=25, callbacks=callbacks, logger=logger, log_every_n_steps=4)
    trainer.fit(model, data)

    assert trainer.validate(model, data)[0]["val/accuracy"] > 0.9
    tested = trainer.test(model, data)[0]["test/accuracy"]
    (predicted,) = trainer.predict(model, data)
    labels = data.specimens.labels[data.splits["test"]]
    assert (predicted.probabilities[:, -1].argmax(1) == labels).mean() == pytest.approx(tested)

    activeimg.save_run(tmp_path / "run", model)
    assert activeimg.evaluate(tmp_path / "run")["accuracy"] == pytest.approx(tested)
    for metrics in (tmp_path / "run" / "metrics.csv", logger.experiment.metrics_file_path):
        with open(metrics, encoding="utf-8") as file:  # noqa: PTH123
            assert {"train/reward", "val/accuracy"} <= set(csv.DictReader(file).fieldnames)
    with pytest.raises(UserError, match="already holds a run"):
        activeimg.save_run(tmp_path / "run", model, data)

    restored = ActorCritic.load_from_checkpoint(best.best_model_path, weights_only=True)
    assert trainer.validate(restored, data)[0]["val/accuracy"] == best.best_model_score


@pytest.mark.parametrize(
    "options",
    [
        {"gradient_clip_val": 0.5},
        {"accumulate_grad_batches": 2},
        {"precision": "bf16-mixed"},
    ],
    ids=str,
)
def test_a_users_own_loader_learns_under_trainer_options(
    options, data, make_trainer, marked_folder, tmp_path
):
    torch.manual_seed(0)
    loader = own_loader(data, "train")
    model = ActorCritic(data.config, DataSummary.from_loader(loader, MARK_CLASSES))
    make_trainer(max_epochs=20, **options).fit(model, loader)
    run = activeimg.save_run(tmp_path / "run", model, own_loader(data, "calibration"))

    assert model.schedule.remaining() == 0
    score = activeimg.evaluate(run, data=marked_folder)
    assert score["accuracy"] > 0.9
    assert score["n_trained_on"] is None
    with pytest.raises(UserError, match="from 0 to 1"):
        activeimg.predict(run, 255 * next(iter(loader))[0])
    with pytest.raises(UserError, match="--data"):
        activeimg.evaluate(run)


def test_a_run_fitted_on_normalised_tensors_refuses_files(data, marked_folder, tmp_path):
    loader = own_loader(data, "train", transform=lambda images: images / 128 - 1)
    model = ActorCritic(data.config, DataSummary.from_loader(loader, MARK_CLASSES))
    run = activeimg.save_run(tmp_path / "run", model)
    assert len(activeimg.predict(run, next(iter(loader))[0])) == 25
    with pytest.raises(UserError, match="outside 0 to 1"):
        activeimg.predict(run, marked_folder)


def test_a_replaced_part_is_not_silently_left_out_of_a_run(tmp_path):
    model = ActorCritic(small_config(), summary())
    model.agent.encoder.body.layers[0] = nn.Tanh()
    with pytest.raises(UserError, match=r"agent\.encoder\.body\.layers\.0"):
        activeimg.save_run(tmp_path / "run", model)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("step", "every"), [(6, 2), (8, 2), (8, None)])
def test_a_stock_checkpoint_resumes_exactly(step, every, data, make_trainer, tmp_path):
    """An epoch is four steps. Without `every`, Lightning saves after each epoch."""
    whole, resumed = (ActorCritic(data.config, data.summary) for _ in range(2))
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=every, save_top_k=-1)
    make_trainer(max_epochs=4, callbacks=saver).fit(whole, data)
    make_trainer(max_epochs=4).fit(resumed, data, ckpt_path=tmp_path / f"step={step}.ckpt")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_non_finite_loss_stops_the_fit_and_keeps_the_good_checkpoint(make_trainer, tmp_path):
    images = random_images(80)
    images[44] = torch.nan
    loader = DataLoader(TensorDataset(images, torch.arange(80) % 3), batch_size=8)
    saver = ModelCheckpoint(tmp_path, every_n_train_steps=1)
    with pytest.raises(UserError, match="non-finite"):
        make_trainer(max_epochs=1, callbacks=saver).fit(
            ActorCritic(small_config(), summary()), loader
        )
    (checkpoint,) = tmp_path.glob("*.ckpt")
    kept = torch.load(checkpoint, weights_only=True)
    assert kept["global_step"] == 5
    assert all(value.isfinite().all() for value in kept["state_dict"].values())


def test_labels_beyond_the_classes_are_named(make_trainer):
    loader = DataLoader(TensorDataset(random_images(8), torch.arange(8)), batch_size=8)
    with pytest.raises(UserError, match="from 0 to 2"):
        make_trainer(max_epochs=1).fit(ActorCritic(small_config(), summary()), loader)


BAD_LABELS = [
    (torch.tensor([0, 0.9, 1, 2]), "One is 0.9"),
    (torch.tensor([0, 1, torch.nan, 2]), "One is nan"),
    (torch.tensor([0, 1, 2, torch.inf]).half(), "One is inf"),
    (torch.tensor([0, -0.5, 1, 2]).double(), "One is -0.5"),
    (torch.tensor([0, -100, 1, 2]), "One is -100"),
    (torch.eye(3)[[0, 1, 2, 0]], "one-hot"),
    (["a", "b", "c", "a"], "pair of tensors"),
]


@pytest.mark.parametrize(("labels", "finding"), BAD_LABELS)
def test_labels_that_are_no_class_indices_are_refused(labels, finding, make_trainer, tmp_path):
    model = ActorCritic(small_config(), summary())
    loader = DataLoader(list(zip(random_images(4), labels, strict=True)), batch_size=4)
    for stage in ("fit", "validate", "test"):
        with pytest.raises(UserError, match=f"whole numbers from 0 to 2.*{finding}"):
            getattr(make_trainer(max_epochs=1), stage)(model, loader)
    for loaders in ({"data": loader}, {"validation": loader}):
        with pytest.raises(UserError, match=finding):
            activeimg.save_run(tmp_path / "run", model, **loaders)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.uint16, torch.half, torch.double])
def test_whole_labels_of_any_type_are_taken(dtype):
    given = torch.tensor([1, 0, 1])
    labels = ActorCritic(small_config(), summary()).unpack((random_images(3), given.to(dtype)))[1]
    torch.testing.assert_close(labels, given)


class OnGpu(torch.Tensor):
    """Claims to be off the host, and counts the times that the host waits for its value."""

    is_cpu, waits = False, 0

    def __bool__(self):
        OnGpu.waits += 1
        return super().__bool__()


def test_on_a_gpu_bad_labels_stop_the_fit_without_a_wait_in_any_step(make_trainer, tmp_path):
    class Watched(ActorCritic):
        def on_after_batch_transfer(self, batch, _):
            return batch[0], batch[1].as_subclass(OnGpu)

        def update(self, images, labels, generator):
            assert OnGpu.waits == 0
            return super().update(images, labels.as_subclass(torch.Tensor), generator)

    labels = torch.tensor([0.5, 7, 1, 2, 0, 1, 2, 0])
    loader = DataLoader(TensorDataset(random_images(8), labels), batch_size=2)
    model = Watched(small_config(), summary())
    with pytest.raises(UserError, match="whole numbers from 0 to 2"):
        make_trainer(max_epochs=1).fit(model, loader)
    assert model.batches_seen == 4 and not list(tmp_path.rglob("*.ckpt"))


def test_ranks_share_out_each_pass_and_seeds_shuffle_differently():
    def taken(seed, rank, steps):
        batches = TrainingBatches(None, np.arange(24), 4, seed, 3, rank=rank, world_size=2)
        return [index for step in steps for index in batches.indices_at(step)]

    assert sorted(taken(0, 0, range(3)) + taken(0, 1, range(3))) == list(range(24))
    assert taken(0, 0, range(3)) != taken(0, 0, range(3, 6))
    assert taken(0, 0, range(3)) != taken(1, 0, range(3))
    assert taken(0, 0, [4]) == taken(0, 0, range(5))[-4:]
