"""A torchvision model, or a user's own network, from its weights to a run."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from instruments import decisions, results
from support import MARK_CLASSES, QUICK, led_config, random_images, small_config, summary
from torch.nn import functional as F

import activeimg
from activeimg.agents.agent import predicting
from activeimg.evaluation.whole_images import whole_image_accuracy
from activeimg.learners.a2c import ActorCritic
from activeimg.learners.callbacks import RunCheckpoint
from activeimg.learners.datamodule import SpecimenDataModule
from activeimg.learners.saving import save_run
from activeimg.tasks.choose import new_task
from own_parts.networks import NETWORKS, Small

SMALL, SHAPE = f"{NETWORKS}:Small", (3, 12, 12)


def stored_network(file, outputs=3, wrap=lambda weights: weights):
    torch.manual_seed(1)
    network = Small(outputs)
    network(random_images(8, SHAPE))  # so that its statistics are its own
    torch.save(wrap(network.state_dict()), file)
    return network.eval()


def reader_of(shape=SHAPE, names="abc", **classifier):
    config = small_config(classifier={"model": SMALL, **classifier})
    return new_task(config, summary(shape, tuple(names))).new_agent().classifier.reader


def read(reader, images):
    with predicting(reader):
        return reader(images, torch.zeros(len(images)).long())


def train(out, folder, resume=False, **classifier):
    settings = {
        **QUICK,
        "budget": 3,
        "sensor.scales": 2,
        "classifier": {"model": SMALL, **classifier},
    }
    return activeimg.train("images", data=folder, out=out, overrides=settings, resume=resume)


@pytest.fixture(scope="module")
def tuned(marked_folder, tmp_path_factory):
    return train(tmp_path_factory.mktemp("tuned"), marked_folder, learning_rate=0.1, size=16)


def test_the_network_gets_its_own_size_normalisation_and_order_of_classes(tmp_path):
    def wrap(weights):
        return {"state_dict": {f"module.{k}": x for k, x in weights.items()}, "epoch": 3}

    network, images = stored_network(tmp_path / "net.pt", 4, wrap), random_images(5)
    mean = [0.1, 0.2, 0.3]
    reader = reader_of(
        (1, 12, 12),
        weights=tmp_path / "net.pt",
        size=[20, 7],
        mean=mean,
        std=0.5,
        classes=[*"cxab"],
    )

    resized = F.interpolate(images, (20, 7), mode="bilinear", antialias=True)
    expected = network((resized - torch.tensor(mean)[:, None, None]) / 0.5)[:, [2, 3, 0]]
    assert torch.allclose(read(reader, images), expected, atol=1e-5)


def test_a_single_logit_favours_the_class_that_is_named(tmp_path):
    network, images = stored_network(tmp_path / "net.pt", 1), random_images(5, SHAPE)
    settings = {"names": "ab", "weights": tmp_path / "net.pt", "args": {"outputs": 1}}
    with pytest.raises(activeimg.UserError, match="the one that its logit favours"):
        reader_of(**settings)
    chances = read(reader_of(**settings, classes="a"), images).softmax(1)
    assert torch.allclose(chances[:, :1], network(images).sigmoid())


def test_a_head_of_another_size_is_replaced_and_alone_is_trained(tmp_path):
    network = stored_network(tmp_path / "net.pt", 10)
    reader = reader_of(weights=tmp_path / "net.pt", args={"outputs": 10}, frozen=True)

    assert [x.shape for x in reader.parameters() if x.requires_grad] == [(3, 6), (3,)]
    assert torch.equal(reader.network[0].weight, network[0].weight)


def test_a_frozen_network_leaves_training_as_it_came(marked_folder, tmp_path):
    network = stored_network(tmp_path / "net.pt")
    run = train(tmp_path / "run", marked_folder, weights=tmp_path / "net.pt", frozen=True)
    torch.testing.assert_close(
        run.agent.classifier.reader.network.state_dict(), network.state_dict(), rtol=0, atol=0
    )

    specimens = SpecimenDataModule(run.config).specimens
    answered = network(torch.from_numpy(specimens.images / np.float32(255))).argmax(1).numpy()
    assert whole_image_accuracy(run, specimens.images, answered) == 1
    assert whole_image_accuracy(run, specimens.images, (answered + 1) % 3, np.arange(9)) == 0


def test_a_fine_tuned_run_resumes_to_the_same_weights(tuned, marked_folder, tmp_path, monkeypatch):
    def interrupt(self, trainer, *arguments):
        if trainer.global_step == 4:
            trainer.save_checkpoint(self.folder.checkpoint)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunCheckpoint, "on_train_batch_end", interrupt)
        train(tmp_path, marked_folder, learning_rate=0.1, size=16)
    resumed = train(tmp_path, marked_folder, resume=True, learning_rate=0.1, size=16)

    assert resumed.identity() == tuned.identity()


def test_a_fine_tuned_run_answers_alike_in_predict_and_on_a_scope(tuned, tmp_path):
    specimens = SpecimenDataModule(tuned.config).specimens
    images = np.array(specimens.images[::30])
    expected = activeimg.predict(tuned, images)

    activeimg.acquire(tuned, scope="virtual", data=images, out=tmp_path / "record")

    assert [x["label"] for x in expected] == [MARK_CLASSES[x] for x in specimens.labels[::30]]
    assert decisions(results(tmp_path / "record")) == decisions(expected)


def test_a_users_class_is_imported_only_when_allowed(tuned, tmp_path):
    moved, code = shutil.copytree(tuned.folder.path, tmp_path / "run"), tmp_path / "moved.py"
    mark = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    code.write_text(f"from own_parts.networks import Small\n{mark}\n", "utf-8")
    config = moved / "config.yaml"
    config.write_text(config.read_text("utf-8").replace(NETWORKS, str(code)), "utf-8")

    with pytest.raises(activeimg.UserError, match=r"moved\.py:Small.*--allow-import"):
        activeimg.load_run(moved)
    assert not (tmp_path / "ran").exists()
    assert activeimg.load_run(moved, allow_import=True).identity() == tuned.identity()


def test_named_weights_bring_their_input_and_are_not_needed_to_load(tmp_path, monkeypatch):
    source, name = torchvision.models.squeezenet1_1(), "IMAGENET1K_V1"
    named = torchvision.models.SqueezeNet1_1_Weights
    monkeypatch.setattr(named, "get_state_dict", lambda *_, **__: source.state_dict())
    config = small_config(classifier={"model": "squeezenet1_1", "weights": name})
    learner = ActorCritic(config, summary())
    save_run(tmp_path, learner)
    monkeypatch.setattr(named, "get_state_dict", None)

    reader, images = activeimg.load_run(tmp_path).agent.classifier.reader, random_images(1)

    assert torch.equal(reader.network.features[0].weight, source.features[0].weight)
    assert reader.resize(images).shape[2:] == (224, 224)
    assert reader.standardise.mean.flatten().tolist() == pytest.approx([0.485, 0.456, 0.406])
    assert torch.equal(read(reader, images), read(learner.agent.classifier.reader, images))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "resnet17"}, "not a torchvision classifier.*resnet18"),
        ({"model": "resnet18", "weights": "best"}, "use IMAGENET1K_V1"),
        ({"model": "resnet18", "frozen": True}, "needs classifier.weights"),
        ({"model": "resnet18", "args": {"pretrained": True}}, "not in classifier.args"),
        ({"model": f"{NETWORKS}:Large"}, "no function or class named 'Large'"),
        ({"model": "no_such_module:Net"}, "could not be imported"),
        ({"args": {"depth": 3}}, "depth.*classifier.args"),
        ({"args": {"channels": 2}}, r"cannot read a batch of shape \(2, 3, 12, 12\)"),
        ({"weights": "absent.pt"}, "not a file"),
        ({"weights": "module.pt"}, "state_dict"),
        ({"weights": "other.safetensors"}, "does not fit"),
        ({"weights": "ten.pt", "classes": [*"abc"]}, "Name every output"),
        ({"classes": [*"abd"]}, "each of the data's classes once: a, b, c"),
        ({"mean": [0, 0]}, "that many values"),
    ],
)
def test_mistakes_are_named(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(stored_network("ten.pt", 10), "module.pt")
    safetensors.torch.save_file(Small(channels=1).state_dict(), "other.safetensors")
    with pytest.raises(activeimg.UserError, match=message):
        reader_of(**settings)


def test_leds_paint_no_canvas():
    with pytest.raises(activeimg.UserError, match="only the built-in patch sensor"):
        new_task(led_config(classifier__model="resnet18"), summary())
