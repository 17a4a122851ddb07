# Six 4×4 looks at a 28×28 digit.
preset: mnist-patches
sensor: {patch: 4}
