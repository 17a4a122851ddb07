# LED patterns from an array with the illuminate firmware, beside a Micro-Manager camera and stage.
micro_manager:
  config: scope.cfg
# Without this section, the configuration's SLM device is the array.
illuminate:
  port: COM4                 # or /dev/ttyACM0
  distance_mm: 60
  colour: green              # `all` for a run with three wavelengths
calibration: scope.npz       # `activeimg calibrate` writes it
camera:
  field: centre
  electrons_per_count: 0.46  # from the camera's data sheet
leds:                        # the run's LEDs are matched to the array's by position
  mirror: false              # `activeimg calibrate --slide target` tells you these two
  rotation_deg: 0
  tolerance_na: 0.01
timing:
  settle_ms: 1
limits:
  exposure_ms: [0.05, 2000]  # what the camera can do
  dose: 2000000              # photons a pixel for one stage position, in all
  x_um: [0, 25000]
  y_um: [0, 25000]
