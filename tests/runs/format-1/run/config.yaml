budget: 4
policy: adaptive
data:
  source: synthetic
  path: null
  size: null
  group_pattern: null
  split_seed: 0
  val_fraction: 0.1
  calibration_fraction: 0.1
  test_fraction: 0.2
  synthetic_count: 200
sensor:
  patch: 8
  stride: 4
  scales: 2
  preview:
  - 12
  - 12
agent:
  encoder: cnn
  width: 16
  channels: 4
  feature_gradient: 0.5
reward:
  cost: 0.0
  shaping: 1.0
  error_costs: {}
  discount: 1.0
augment:
  shift: 0.0
  rotation: 0.0
  zoom: 0.0
  shear: 0.0
  flips: true
  gain: 0.0
seed: 0
learner: a2c
training:
  episodes: 5000
  max_epochs: null
  batch_size: 64
  learning_rate: 0.003
  matrix_learning_rate: 0.02
  weight_decay: 0.02
  entropy: 0.075
  final_entropy: 0.0
  trace_decay: 0.5
  final_weight: 0.6
  precision: auto
  device: auto
  checkpoint_seconds: 15.0
stop:
  tolerance: 0.005
  confidence: 0.7
wandb:
  enabled: false
  offline: false
  project: activeimg
  entity: null
by_policy:
  fixed:
    training:
      entropy: 0.03
      final_entropy: -0.05
      trace_decay: 0.4
