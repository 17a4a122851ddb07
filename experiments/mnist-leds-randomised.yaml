# `mnist-leds`, trained for an instrument that is not quite what its settings say.
preset: mnist-leds
augment: {gain: 0.3, led_brightness: 0.25, led_shift_mm: 0.6, defocus_um: 8}
