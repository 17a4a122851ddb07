# Six 4×4 looks at a 28×28 digit.
preset: mnist-patches
sensor: {patch: 4}
agent: {channels: 16}
augment: {shift: 0.03, rotation: 11, zoom: 0.1, shear: 0.1}
training: {episodes: 5_000_000, batch_size: 768, final_weight: 0.75, weight_decay: 0.03}
