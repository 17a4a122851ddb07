import numpy as np
from support import lively_led_agent

from activeimg.reporting.pictures import led_colours


def test_led_colours_take_the_inverse_as_numpy_2_0_0_shapes_it(monkeypatch):
    pattern = np.arange(9) / 36, lively_led_agent()[0].leds, [500]
    expected, unique = led_colours(*pattern), np.unique

    def first_unique(*arguments, **options):
        rows, inverse = unique(*arguments, **options)
        return rows, inverse.reshape(-1, 1)

    monkeypatch.setattr(np, "unique", first_unique)
    np.testing.assert_equal(led_colours(*pattern), expected)
