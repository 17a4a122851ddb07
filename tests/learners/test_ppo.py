import lightning
import pytest
import torch
from support import bar_images, led_config, random_images, small_config, summary
from torch.utils.data import DataLoader, TensorDataset

from activeimg import DataSummary, new_learner


def lively(learner):
    for weight in learner.agent.policy.parameters():
        weight.data.normal_(0, 0.1)
    return learner


@pytest.mark.parametrize("sensor", ["patches", "noisy leds"])
def test_the_first_ratio_is_one(sensor):
    images, labels = random_images(32), torch.arange(32) % 3
    config, data = small_config(learner="ppo", sensor__preview=4), summary()
    if sensor != "patches":
        images, labels = map(torch.from_numpy, bar_images(32))
        config = led_config(learner="ppo", light__actions="codebook")
        data = DataSummary.from_loader([(images, labels)], "ab")
    _, metrics = lively(new_learner(config, data)).update(images, labels, None)
    assert metrics["approximate_kl"] < 1e-10
    assert metrics["clip_fraction"] == 0


def test_a_step_too_far_earns_the_policy_no_gradient():
    config = small_config(learner="ppo", training__entropy=0)
    learner = new_learner(config, summary())
    learner.update(random_images(16), torch.arange(16) % 3, None)
    played, labels, returns, advantage = learner._played

    def gradient(sign):
        too_far = played._replace(log_probs=played.log_probs - sign * advantage.sign())
        learner._played = too_far, labels, returns, advantage
        learner.zero_grad()
        learner.revisit(None)[0].backward()
        return learner.agent.policy.fine_table.grad

    assert not gradient(1).any()
    assert gradient(-1).any()


def test_every_pass_is_an_optimiser_step_and_a_batch_is_one_lightning_step():
    learner = new_learner(
        small_config(learner="ppo", ppo={"epochs": 3, "minibatches": 2}), summary()
    )
    loader = DataLoader(TensorDataset(random_images(64), torch.arange(64) % 3), batch_size=16)
    trainer = lightning.Trainer(max_steps=4, accelerator="cpu", barebones=True, gradient_clip_val=1)
    trainer.fit(learner, loader)
    assert (trainer.global_step, learner.batches_seen) == (4, 4)
    assert trainer.optimizers[0].state[learner.critic.head.weight]["step"] == 24
