# Four 12×12 glimpses, each at three scales, of a digit among fragments in a 60×60 field.
preset: mnist-patches
budget: 4
data: {source: mnist-cluttered}
sensor: {patch: 12, stride: 4, scales: 3}
augment: {shift: 0.035, rotation: 8, zoom: 0.07, shear: 0.07}
training: {episodes: 2_500_000, entropy: 0.05}
by_policy:
  fixed: {training: {entropy: 0.02, final_entropy: -0.1}}
