"""The agent, sensor and loss in a hand-written loop, on synthetic cells."""

import torch

import activeimg
from activeimg.data import load_specimens, split_specimens
from activeimg.episodes.loop import rollout
from activeimg.evaluation.outcomes import play
from activeimg.learners.a2c import Critic, actor_critic_losses
from activeimg.tasks.augment import augment
from activeimg.tasks.patches import PatchTask
from activeimg.tasks.summary import as_fields

STEPS = 3000


def main() -> None:
    torch.manual_seed(0)
    config = activeimg.load_config("demo")
    cells = load_specimens(config.data)
    splits = split_specimens(cells, config.data)
    task = PatchTask(config, activeimg.DataSummary.from_specimens(cells, splits["train"]))
    agent, critic = task.new_agent(), Critic(config.agent.width, task.looks, len(cells.classes))
    optimiser = torch.optim.Adam([*agent.parameters(), *critic.parameters()], lr=2e-3)

    for _ in range(STEPS):
        batch = splits["train"][torch.randint(len(splits["train"]), (64,))]
        images, labels = (
            torch.from_numpy(cells.images[batch]),
            torch.from_numpy(cells.labels[batch]),
        )
        environment = task.environment(augment(as_fields(images), config.augment), labels)
        episodes = rollout(agent, environment, explore=True)
        rewards, values = environment.rewards(episodes), critic(episodes, labels)
        optimiser.zero_grad()
        actor_critic_losses(episodes, rewards, values, labels).total(entropy_weight=0.05).backward()
        optimiser.step()

    answers = play(agent, task, cells.images, splits["val"]).probabilities[:, -1].argmax(1)
    print(f"Validation accuracy: {(answers == cells.labels[splits['val']]).mean():.1%}")


if __name__ == "__main__":
    main()
