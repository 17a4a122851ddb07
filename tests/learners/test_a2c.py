from unittest.mock import Mock

import lightning
import pytest
import torch
from support import pointer_images, random_images, small_config, summary
from torch.utils.data import DataLoader, TensorDataset

from activeimg import ActorCritic
from activeimg.episodes.loop import rollout
from activeimg.learners.a2c import actor_critic_losses
from activeimg.learners.optimiser import orthogonalise
from activeimg.learners.schedule import Schedule
from activeimg.tasks.augment import augment


def pointer_accuracy(policy, seed):
    config = small_config(policy=policy, seed=seed, budget=2, sensor__stride=4)
    learner = ActorCritic(config, summary((1, 4, 20), classes=("up", "down")))
    loader = DataLoader(TensorDataset(*pointer_images(128 * 20)), batch_size=128)
    lightning.Trainer(max_epochs=20, accelerator="cpu", barebones=True).fit(learner, loader)
    images, labels = pointer_images(1000, seed=1)
    return (learner.predict_step(images).probabilities[:, -1].argmax(1) == labels.numpy()).mean()


def test_a_fixed_design_reaches_its_best_which_is_two_guesses_in_four():
    assert pointer_accuracy("fixed", seed=0) == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize(
    ("loss", "trained"),
    [
        ("classification", {"encoder", "preview_encoder", "memory", "classifier"}),
        ("policy", {"policy", "encoder", "preview_encoder", "memory"}),
        ("entropy", {"policy", "encoder", "preview_encoder", "memory"}),
        ("value", {"critic"}),
    ],
)
def test_each_loss_trains_only_its_own_parts(loss, trained):
    learner = ActorCritic(small_config(sensor__preview=4), summary())
    for weight in learner.agent.policy.parameters():
        weight.data.normal_(0, 0.1)
    labels = torch.arange(9) % 3
    environment = learner.task.environment(random_images(9), labels)
    episodes = rollout(learner.agent, environment, explore=True)
    values = learner.critic(episodes, labels)

    losses = actor_critic_losses(episodes, environment.rewards(episodes), values, labels)
    getattr(losses, loss).backward()

    assert trained == {
        name.removeprefix("agent.").split(".")[0]
        for name, weight in learner.named_parameters()
        if weight.grad is not None and weight.grad.any()
    }


@pytest.mark.parametrize("policy", ["adaptive", "greedy", "fixed", "random", "low-res", "full"])
def test_a_training_step_never_reads_a_value_or_leaves_its_device(policy, monkeypatch):
    """Meta tensors hold no values, so any wait for the device, or any stray CPU tensor, raises."""
    monkeypatch.setattr("activeimg.learners.optimiser.adamw", Mock())  # it has no meta kernel
    limits = {"shift": 0.1, "flips": True, "gain": 0.1}
    config = small_config(policy=policy, sensor__preview=4, sensor__scales=2, augment=limits)
    learner = ActorCritic(config, summary()).to("meta")
    optimiser = learner.configure_optimizers()
    fields = augment(random_images(8).to("meta"), config.augment)

    loss, metrics = learner.update(fields, torch.zeros(8, dtype=torch.long, device="meta"), None)
    loss.backward()
    optimiser.scale_rates(learner.schedule.rate_share())
    optimiser.step()

    assert all(value.is_meta and value.ndim == 0 for value in (loss, *metrics.values()))


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_orthogonalising_keeps_directions_and_evens_out_their_sizes(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1e-4
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalise(matrix) @ right.T / max(1, shape[0] / shape[1]) ** 0.5
    assert torch.allclose(sizes, torch.eye(16), atol=0.35)
    assert not orthogonalise(torch.zeros(shape)).any()


def test_the_rate_warms_up_holds_and_falls_to_zero():
    schedule, shares = Schedule(), []
    for step in (0, 29, 200, 600, 1000):
        schedule.begin(step, 1000)
        shares.append(float(schedule.rate_share()))
    assert shares == pytest.approx([1 / 30, 1, 1, 0.5, 0])
    schedule.begin(5000, 1000, open_ended=True)
    assert schedule.rate_share() > 0
