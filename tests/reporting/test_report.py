import csv
import io

import numpy as np
import torch
from matplotlib.figure import Figure
from support import QUICK, write_marked_folder

import activeimg
from activeimg.reporting.figures import SampleEpisode, draw_episode
from activeimg.reporting.text import verdict, write_predictions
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


def test_class_names_stay_text_in_the_page(tmp_path):
    data = write_marked_folder(tmp_path / "data", per_class=8)
    (data / "red").rename(data / "$^$ & {{ 7 }}")
    run = activeimg.train("images", data=data, out=tmp_path / "run", overrides=QUICK)
    page = activeimg.report(run).read_text(encoding="utf-8")
    assert "$^$ &amp; {{ 7 }}" in page
    assert page.count("data:image/png") == 2
    assert "http" not in page.split("data:image/png")[0]


def test_names_stay_text_in_a_spreadsheet():
    row = {"confidence": 0.5, "acquisitions": 2, "actions": ["preview", "r0c4"]}
    stream = io.StringIO()
    write_predictions([{"file": '=1+1,"é".png', "label": "-1", **row}], stream)
    _, written = csv.reader(io.StringIO(stream.getvalue()))
    assert written == ['\'=1+1,"é".png', "-1", "0.5000", "2", "preview r0c4"]


def test_the_verdict_says_when_a_baseline_wins():
    results = {"random": (0.2, True), "fixed": (0.01, False), "low-res": (-0.03, True)}
    differences = {
        name: {"full_budget": {"difference": difference, "clear": clear}}
        for name, (difference, clear) in results.items()
    }
    assert verdict(differences) == (
        "At the full budget, adaptive is more accurate than random; "
        "not measurably different from fixed; less accurate than low-res."
    )
