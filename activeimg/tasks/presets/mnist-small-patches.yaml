# Six 4×4 looks at a 28×28 digit.
preset: mnist-patches
sensor: {patch: 4}
agent: {channels: 16}
augment: {shift: 0.025, rotation: 7, zoom: 0.06, shear: 0.06}
training: {episodes: 5_000_000, batch_size: 768, final_weight: 0.75}
