from unittest.mock import Mock

import numpy as np
import torch
from support import random_images, small_config, summary

from activeimg import DataSummary, load_config, new_learner
from activeimg.data.signpost import CLASSES, SIGNPOST, draw, layouts
from activeimg.episodes.loop import rollout
from activeimg.learners.search import Pool, Search, likeness
from activeimg.tasks.summary import as_fields

SEARCHED = 4


def play(learner, images, labels):
    generator = torch.Generator().manual_seed(0)
    environment = learner.task.environment(images, labels, generator)
    with torch.no_grad():
        played = rollout(learner.agent, environment, explore=True, generator=generator).trajectory
    return played, learner.search(played, images, environment, generator)


def test_swapping_the_hidden_specimen_for_one_with_the_same_history_changes_no_visit_count():
    learner = new_learner(small_config(learner="alphazero"), summary())
    for weight in (*learner.agent.policy.parameters(), *learner.agent.classifier.parameters()):
        weight.data.normal_(0, 0.1)
    images, labels = random_images(10 * SEARCHED), torch.arange(10 * SEARCHED) % 3
    played, visits = play(learner, images, labels)

    swapped, other_labels = images.clone(), labels.clone()
    swapped[:SEARCHED], other_labels[:SEARCHED] = random_images(SEARCHED, seed=1), 2
    for row in range(SEARCHED):
        for action in played.actions[:-1, row]:
            ((top, left, side),) = learner.task.sensor.boxes(action)
            box = row, 0, slice(top, top + side), slice(left, left + side)
            swapped[box] = images[box]
    replayed, same_visits = play(learner, swapped, other_labels)

    assert not torch.equal(replayed.measurements[-1], played.measurements[-1])
    assert torch.equal(same_visits, visits)
    assert (visits.sum(2) == learner.config.alphazero.simulations / 2).all()
    assert not (visits * ~played.masks[:, :SEARCHED]).any()
    swapped[SEARCHED:] = swapped[SEARCHED:].flip(
        3
    )  # whereas the specimens that are drawn do matter
    assert not torch.equal(play(learner, swapped, other_labels)[1], visits)


def test_a_copy_of_the_hidden_specimen_in_the_batch_is_never_drawn(monkeypatch):
    learner = new_learner(small_config(learner="alphazero"), summary())
    images, labels = random_images(10 * SEARCHED), torch.arange(10 * SEARCHED) % 3
    images[-1] = images[0]
    chances = Mock(wraps=Search.run)
    monkeypatch.setattr(Search, "run", lambda *arguments: chances(*arguments))
    play(learner, images, labels)
    of_the_copy = chances.call_args.args[2].view(learner.task.looks, SEARCHED, -1)[..., -1]
    assert not of_the_copy[:, 0].any()
    assert of_the_copy[0, 1:].all()


def test_draws_share_the_history_and_nodes_are_shared_by_it():
    every, random = layouts(), np.random.default_rng(0)
    drawn = random.choice(len(every.labels), 400, p=every.probabilities)
    images = as_fields(torch.from_numpy(draw(every.symbols[drawn], random)))
    labels = torch.from_numpy(every.labels[drawn])
    config = load_config(
        "signpost", learner="alphazero", alphazero={"simulations": 120, "exploration": 9}
    )
    learner = new_learner(config, DataSummary.from_loader([(images, labels)], CLASSES))
    learner.agent.policy.fine_table.data[1, SIGNPOST] = 10
    task = learner.task
    with torch.no_grad():
        played = rollout(learner.agent, task.environment(images[:1])).trajectory
        pool = Pool(task.sensor.prepare(images[1:]), None)
        chances = likeness(task, played, pool, torch.zeros(1, 399, dtype=torch.bool))
        search = Search(learner.agent, learner.critic, task, played, 120)
        visits = search.run(pool, chances, config.alphazero, torch.Generator().manual_seed(0))

    points_alike = torch.from_numpy(
        every.symbols[drawn[1:], SIGNPOST] == every.symbols[drawn[0], SIGNPOST]
    )
    assert torch.allclose(chances[0], torch.tensor(1 / 399))
    assert chances[1, points_alike].sum() > 0.999
    # However often the signpost is read, it leads to four histories.
    assert visits[0, SIGNPOST] > 8
    children = (search.nodes["remaining"][0] == 1) & ~search.nodes["mask"][0, :, SIGNPOST]
    assert children.sum() == 4
