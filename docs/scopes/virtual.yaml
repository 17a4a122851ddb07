# A virtual scope that is out of step with its run. `--scope virtual` is `virtual: {}` alone.
virtual:
  gain: 0.8                  # all light is a fifth dimmer than the run expects
  led_brightness: 0.2        # and each LED is off by up to a fifth
  led_shift_mm: [0.3, -0.2]  # this and the defocus need simulated optics
  defocus_um: 3
  seed: 0                    # of the LEDs' errors and the camera's noise
