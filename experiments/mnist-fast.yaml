# The short schedule behind the speed figures: six 8×8 looks, with the CNN encoder.
preset: mnist-patches
augment: {shift: 0.025, rotation: 6, zoom: 0.05, shear: 0.05}
training: {episodes: 450_000, batch_size: 384, entropy: 0.05}
