"""Sensors and tasks unlike patches must need no change to the loop, the agent or the loss."""

import torch
from torch import nn

from activeimg.agents.agent import Agent
from activeimg.agents.classifiers import LinearClassifier
from activeimg.agents.memory import MaxMemory
from activeimg.agents.policies import AdaptivePolicy
from activeimg.episodes.environment import Observation, SensorEnvironment
from activeimg.episodes.loop import replay, rollout
from activeimg.learners.a2c import Critic, actor_critic_losses

WIDTH = 16


def learn(agent, critic, make_environment, steps):
    optimiser = torch.optim.Adam([*agent.parameters(), *critic.parameters()], 0.02)
    for _ in range(steps):
        environment, labels = make_environment()
        episodes = rollout(agent, environment, explore=True)
        rewards, values = environment.rewards(episodes), critic(episodes, labels)
        optimiser.zero_grad()
        actor_critic_losses(episodes, rewards, values, labels).total(0.01).backward()
        optimiser.step()


class MixingSensor:
    """A noisy weighted sum of four channels."""

    num_actions = None
    preview_cost = 0

    def prepare(self, specimens):
        return specimens

    def preview(self, specimens):
        return None

    def measure(self, prepared, action, generator=None):
        noise = 0.1 * torch.randn(len(prepared), 1, generator=generator)
        return (prepared * action).sum(1, keepdim=True) + noise

    def cost(self, action):
        return torch.ones(len(action))


class Weights:
    def __init__(self, weights):
        self.parameters = weights

    def best(self, generator=None):
        return self.parameters

    sample = best

    def log_prob(self, choice):
        return torch.zeros(len(choice))

    def entropy(self):
        return torch.zeros(len(self.parameters))


class WeightPolicy(nn.Linear):
    def forward(self, state, mask):
        return Weights(super().forward(state.features).softmax(1))


class ReadingEncoder(nn.Linear):
    def forward(self, choice, measurement):
        return super().forward(measurement).relu()


def test_a_continuous_sensor_is_learned_through_its_gradient():
    def make_environment():
        labels = torch.randint(2, (128,))
        specimens = 3 * torch.randn(128, 4)
        specimens[:, 2] = 2.0 * labels - 1
        return SensorEnvironment(MixingSensor(), specimens, 2, labels), labels

    torch.manual_seed(0)
    parts = MaxMemory(WIDTH, 2), WeightPolicy(WIDTH, 4), LinearClassifier(WIDTH, 2)
    agent = Agent(ReadingEncoder(1, WIDTH), *parts)
    learn(agent, Critic(WIDTH, 2, classes=2), make_environment, steps=150)

    environment, labels = make_environment()
    trajectory, responses = rollout(agent, environment)
    assert trajectory.actions.shape == (2, 128, 4)
    assert trajectory.actions[0, :, 2].min() > 0.7
    assert (responses.class_logits[-1].argmax(1) == labels).float().mean() > 0.97
    assert torch.allclose(replay(agent, trajectory).class_logits, responses.class_logits)


class Corridor:
    """Each step shows which way the goal lies. It costs one, and there is no label."""

    looks = 6

    def reset(self):
        self.offset = torch.tensor([-3, -2, 2, 3]).repeat(16)
        self.steps = 0
        return self.observation()._replace(measurement=None)

    def step(self, action):
        self.offset = self.offset + (2 * action.choice - 1) * ~action.stop
        self.steps += 1
        return self.observation()

    def observation(self):
        arrived = self.offset == 0
        return Observation(
            measurement=self.offset.sign().float()[:, None],
            mask=None,
            cost=torch.ones(64),
            remaining=torch.full((64,), self.looks - self.steps),
            terminated=arrived,
            truncated=~arrived & (self.steps == self.looks),
        )

    def rewards(self, episodes):
        return -episodes.trajectory.alive.float() / self.looks


def test_an_unlabelled_task_is_learned_from_reward_alone():
    torch.manual_seed(0)
    policy = AdaptivePolicy(torch.eye(2), Corridor.looks, WIDTH)
    agent = Agent(ReadingEncoder(1, WIDTH), MaxMemory(WIDTH, Corridor.looks), policy)
    assert not rollout(agent, Corridor(), explore=True).trajectory.terminated[-1].all()

    learn(agent, Critic(WIDTH, Corridor.looks), lambda: (Corridor(), None), steps=100)

    trajectory, responses = rollout(agent, Corridor())
    assert responses.class_logits is None
    assert trajectory.terminated[-1].all()
    assert trajectory.alive.sum(0).float().mean() == 3.5  # the first step is blind
