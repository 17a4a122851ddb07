import numpy as np
import pytest
import torch
from evaluations import evaluation_of
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from support import bar_images, lively_agent, lively_led_agent, random_images

from activeimg.agents.confidence import Calibration
from activeimg.evaluation.held_out import Evaluation
from activeimg.reporting.accuracy_chart import accuracy_chart
from activeimg.reporting.choice_charts import choice_chart, coverage
from activeimg.reporting.episode_figures import episode_chart
from activeimg.reporting.figures import SampleEpisode, draw_episode, shortened
from activeimg.reporting.led_figures import pattern_picture
from activeimg.reporting.samples import sample_episodes
from activeimg.reporting.viewer import viewer_data
from activeimg.sensors.patches import PatchSensor


def test_each_drawn_box_encloses_the_pixels_that_were_acquired():
    rows, columns = np.mgrid[:11, :18].astype(np.uint8)
    image = np.stack([rows, columns, rows + columns])
    sensor = PatchSensor(image.shape, patch=4, stride=3)
    actions = torch.arange(sensor.num_actions)
    fields = torch.from_numpy(image).float().expand(len(actions), -1, -1, -1)
    axes = Figure().subplots()

    draw_episode(axes, SampleEpisode(image, [sensor.boxes(a) for a in actions], "", True))

    (drawn,) = axes.images
    assert tuple(drawn.get_extent()) == (0, 18, 11, 0)
    for box, patch in zip(
        axes.patches, sensor.measure(sensor.prepare(fields), actions), strict=True
    ):
        (left, top), (right, bottom) = box.get_bbox().get_points().astype(int)
        inside = drawn.get_array()[top:bottom, left:right] * 255
        assert np.allclose(inside.transpose(2, 0, 1), patch[0].numpy())


@given(st.integers(5, 40), st.integers(5, 40), st.integers(1, 5), st.integers(0, 10_000))
def test_a_map_of_looks_marks_the_pixels_that_were_acquired(height, width, patch, draw):
    sensor = PatchSensor((1, height, width), patch, stride=2)
    action = torch.tensor([draw % sensor.num_actions])
    numbered = torch.arange(height * width).view(1, 1, height, width)
    marked = coverage(np.arange(sensor.num_actions) == action.item(), sensor)
    read = sensor.measure(sensor.prepare(numbered), action)
    assert np.flatnonzero(marked).tolist() == read.flatten().tolist()


def test_each_led_is_drawn_at_its_place():
    task, _ = lively_led_agent(leds__columns=5)
    for weights, sines in zip(np.eye(len(task.leds)), task.leds.sines, strict=True):
        picture = pattern_picture(weights, task, side=100)
        row, column = np.argwhere(picture[..., 1] - picture[..., 0] > 0.3).mean(0) - 49.5
        assert np.round([column / 19, row / 19]).tolist() == np.round(sines / 0.16).tolist()


@pytest.mark.parametrize("actions", ["weights", "codebook"])
def test_each_class_gets_the_mean_of_its_own_patterns(actions):
    task, agent = lively_led_agent(light__actions=actions)
    scored = evaluation_of(task, agent, bar_images(20)[0]).scored
    rows = choice_chart(scored, task.summary.classes).rows
    played = task.sensor.weights(torch.from_numpy(scored.outcomes.actions[scored.labels == 1, 2]))
    drawn = [row[-1] for row in rows if row[:2] == ("down", "3")]
    assert drawn == pytest.approx(played.mean(0).tolist(), abs=1e-6)


def test_pooled_episodes_keep_their_own_specimen_and_stop_and_lead_with_the_worst_mistake():
    images = random_images(12).numpy()
    first = evaluation_of(*lively_agent(), images)
    second = evaluation_of(*lively_agent(agent__width=16), images)
    pooled = Evaluation.pool([first, second])
    episodes = list(sample_episodes(pooled))
    played = {
        (x.specimens.names[index], stop, beliefs.tobytes())
        for x in (first, second)
        for index, stop, beliefs in zip(
            x.indices, x.scored.stop_steps, x.scored.outcomes.probabilities, strict=True
        )
    }
    assert {(x.name, x.stop, x.beliefs.tobytes()) for x in episodes} == played
    assert all((x.image == images[int(x.name)]).all() for x in episodes)
    mistakes = [x.beliefs[x.stop].max() for x in episodes if not x.correct]
    assert len(mistakes) > 1 and mistakes == sorted(mistakes, reverse=True)


def test_a_rare_answer_is_shown_with_its_own_chance():
    task, agent = lively_agent()
    images = random_images(6).numpy()
    answer = evaluation_of(task, agent, images).scored.beliefs().argmax(1)[0]
    agent.calibration = Calibration(
        [0.01] * 3, [(-3.0 * np.eye(3)[answer]).tolist()] * 3, (1 + 30 * np.eye(3)[answer]).tolist()
    )
    evaluation = evaluation_of(task, agent, images)
    stated = pytest.approx(np.sort(evaluation.scored.outcomes.confidences, None), abs=1e-5)
    assert evaluation.scored.confidences().min() < 0.1

    episodes = viewer_data(evaluation)["episodes"]
    steps = [step for episode in episodes for step in episode["steps"]]
    assert sorted(step["confidence"] for step in steps) == stated
    assert sorted(x["beliefs"]["abc".index(x["answer"])] for x in steps) == stated
    assert np.allclose([sum(step["beliefs"]) for step in steps], 1, atol=1e-4)
    rows = episode_chart(list(sample_episodes(evaluation)), task.summary.classes).rows
    assert sorted(row[5] for row in rows) == stated


def test_accuracy_is_drawn_against_seconds_where_they_are_known():
    task, agent = lively_agent(seconds__exposure=0.25)
    score = evaluation_of(task, agent, random_images(12).numpy()).summary
    chart = accuracy_chart({"adaptive": score})
    curve = chart.figure.axes[2].lines[0]
    assert chart.figure.axes[2].get_xlabel() == "Seconds"
    assert curve.get_xdata().tolist() == [0.25, 0.5, 0.75]
    assert curve.get_ydata().tolist() == score["accuracy_by_step"]


@pytest.mark.parametrize("length", [2, 9, 30])
def test_a_shortened_name_fits_and_is_printable(length):
    name = "a\0b\nc\udcff and then some"
    assert len(shortened(name, length)) <= length
    assert shortened(name, length).isprintable()
