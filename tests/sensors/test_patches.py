import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import random_images
from torch.nn import functional as F

from activeimg import UserError
from activeimg.sensors.patches import PatchSensor


@st.composite
def sensors(draw):
    shape = draw(st.integers(1, 5)), draw(st.integers(6, 23)), draw(st.integers(6, 23))
    patch, scales = draw(st.integers(1, 5)), draw(st.integers(1, 3))
    return PatchSensor(shape, patch, draw(st.integers(1, 8)), scales)


@given(sensors())
def test_every_glimpse_is_its_boxes_cropped_and_binned(sensor):
    image = random_images(1, sensor.shape)
    actions = torch.arange(sensor.num_actions)
    glimpses = sensor.measure(sensor.prepare(image.expand(len(actions), -1, -1, -1)), actions)
    padded = F.pad(image[0], (20,) * 4)
    for action, glimpse in enumerate(glimpses):
        scales = [
            F.avg_pool2d(
                padded[:, 20 + top : 20 + top + side, 20 + left : 20 + left + side],
                side // sensor.patch,
            )
            for top, left, side in sensor.boxes(action)
        ]
        assert torch.allclose(glimpse, torch.stack(scales), atol=1e-6)


@given(sensors())
def test_positions_reach_both_borders_and_every_sample_is_paid_for(sensor):
    assert sensor.corners.amin(0).tolist() == [0, 0]
    assert (sensor.corners.amax(0) + sensor.patch).tolist() == list(sensor.shape[1:])
    action = torch.zeros(1, dtype=torch.long)
    glimpse = sensor.measure(sensor.prepare(random_images(1, sensor.shape)), action)
    assert sensor.cost(action) == glimpse.numel() // sensor.shape[0]


@given(st.integers(1, 10), st.integers(1, 14))
def test_a_preview_bins_by_area(rows, columns):
    images = random_images(2, (3, 10, 14))
    sensor = PatchSensor((3, 10, 14), 2, 2, preview=(rows, columns))
    finer = images.repeat_interleave(rows, 2).repeat_interleave(columns, 3)
    assert torch.allclose(sensor.preview(images), F.avg_pool2d(finer, (10, 14)), atol=1e-5)
    assert sensor.preview_cost == rows * columns


def test_a_footprint_marks_the_cells_under_its_patch():
    sensor = PatchSensor((1, 8, 12), 4, 2)
    footprint = sensor.footprints(2, 3)[sensor.action_names().index("r4c2")]
    assert footprint.view(2, 3).tolist() == [[0, 0, 0], [0.5, 0.5, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"patch": 11}, "sensor.patch is 11 pixels, larger than the 10×14"),
        ({"preview": (4, 15)}, "sensor.preview is 4×15"),
        ({"scales": 8}, "sensor.scales is 8"),
        ({"shape": (1, 900, 900)}, "Raise sensor.stride"),
    ],
)
def test_a_sensor_that_does_not_fit_names_the_key(arguments, message):
    with pytest.raises(UserError, match=message):
        PatchSensor(**{"shape": (1, 10, 14), "patch": 4, "stride": 2, **arguments})


def test_images_of_another_shape_are_refused():
    with pytest.raises(UserError, match=r"\(1, 10, 14\).*\(1, 14, 10\)"):
        PatchSensor((1, 10, 14), 4, 2).prepare(random_images(2, (1, 14, 10)))
