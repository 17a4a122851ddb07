# Six 8×8 looks at a 28×28 digit.
budget: 6
data: {source: mnist, val_fraction: 0.05, calibration_fraction: 0.03}
sensor: {patch: 8, stride: 2}
augment: {shift: 0.04, rotation: 9, zoom: 0.08, shear: 0.08}
training: {episodes: 1_800_000}
stop: {tolerance: 0.002}
