# Six 8×8 looks at a 28×28 digit.
budget: 6
data: {source: mnist, val_fraction: 0.05, calibration_fraction: 0.03}
sensor: {patch: 8, stride: 2}
augment: {shift: 0.04, rotation: 10, zoom: 0.09, shear: 0.09}
training: {episodes: 2_600_000, batch_size: 512, learning_rate: 0.004, final_entropy: -0.01}
stop: {tolerance: 0.002}
by_policy:
  # A fixed design has to commit early, so that the classifier can specialise in it.
  fixed: {training: {entropy: 0.03, final_entropy: -0.05, trace_decay: 0.4}}
