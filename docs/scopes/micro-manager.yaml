# Patches under a lamp, with a Micro-Manager camera, shutter and stage.
micro_manager:
  config: scope.cfg          # your usual file, relative to this one
# calibration: scope.npz     # to correct frames, if the training images were corrected
camera:
  field: centre              # or [top, left]: where the model's frame lies on the camera
  scale: 2                   # camera pixels along each of the model's
  binning: software          # `mean` or `sum` lets the camera bin, and says what it does
  exposure_ms: 10
  white_count: 4095          # the count that was saved as white in the training files
  discard_frames: 0          # raise it if the camera hands over stale frames
timing:
  settle_ms: 5               # from switching on to exposing
  stage_settle_ms: 20
  timeout_s: 10
limits:
  x_um: [0, 25000]           # the stage does not move without both ranges
  y_um: [0, 25000]
  light_ms: 5000             # for one stage position, in all
