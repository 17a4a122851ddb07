# Four 12×12 glimpses, each at three scales, of a digit among fragments in a 60×60 field.
preset: mnist-patches
budget: 4
data: {source: mnist-cluttered}
sensor: {patch: 12, stride: 4, scales: 3}
