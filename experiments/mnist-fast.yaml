# The short schedule behind the speed figures: six 8×8 looks, with the CNN encoder.
preset: mnist-patches
training: {episodes: 500_000}
