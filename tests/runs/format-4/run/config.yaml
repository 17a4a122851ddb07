budget: 3
policy: adaptive
data:
  source: synthetic
  path: null
  table: null
  size:
  - 16
  - 16
  group_pattern: null
  split_seed: 0
  val_fraction: 0.1
  calibration_fraction: 0.1
  test_fraction: 0.2
  resplit: false
  folds: null
  fold: 0
  check_scale: true
  synthetic_count: 200
  tissue_cues: true
  stacks:
    leds: null
    led_axis: null
    specimen_axis: null
    colour_axis: null
    variable: null
    label_variable: null
    frames: null
    blank_frames: null
    dark_offset: null
    dark_frame: null
    exposures: null
    values: intensity
sensor:
  kind: leds
  patch: null
  stride: null
  scales: 1
  preview: null
agent:
  encoder: cnn
  width: 16
  channels: 4
  feature_gradient: 0.5
classifier:
  model: null
  args: {}
  weights: null
  frozen: false
  learning_rate: 0.0003
  size: null
  mean: null
  std: null
  classes: null
custom:
  sensor: null
  sensor_args: {}
  reward: null
  reward_args: {}
reward:
  cost: 0.0
  shaping: 1.0
  error_costs: {}
  discount: 1.0
seconds:
  exposure: 0.0
  pixel: 0.0
  pattern_change: 0.0
  stage_move: 0.0
  price: 0.0
augment:
  shift: 0.0
  rotation: 0.0
  zoom: 0.0
  shear: 0.0
  flips: false
  gain: 0.3
  led_brightness: 0.2
  led_shift_mm: 0.6
  defocus_um: 6.9
stop:
  rule: confidence
  tolerance: 0.005
  guarantee: null
  sensitivity: null
  sensitivity_class: null
  unit: auto
  calibrate: true
  confidence: null
  cost: null
leds:
  layout: grid
  rows: 3
  columns: 3
  pitch_mm: 8.25
  order: raster
  ring_counts: []
  ring_radii_mm: []
  positions_mm: []
  table: null
  height_mm: 60.0
  offset_mm:
  - 0.0
  - 0.0
  wavelengths_nm:
  - 500.0
  levels: 16
optics:
  na: 0.19
  pixel_um: 1.0
  defocus_um: 0.0
  frame: null
specimen:
  model: stain
  phase_rad: 1.0
  margin: 0.0
camera:
  read_noise: 1.5
  full_well: 30000.0
  bit_depth: 16
  offset: 100
  noise: true
  colour: false
light:
  dose: 200.0
  actions: weights
  codebook:
  - singles
  - halves
  - rings
  - colours
  patterns: {}
  ring: null
  colour: null
seed: 0
learner: a2c
training:
  episodes: 640
  max_epochs: null
  max_pixels: null
  batch_size: 32
  learning_rate: 0.003
  matrix_learning_rate: 0.02
  weight_decay: 0.02
  entropy: 0.02
  final_entropy: 0.0
  trace_decay: 0.5
  return_steps: null
  balance: true
  final_weight: 0.6
  stack_reuse: 8
  precision: 32-true
  device: cpu
  devices: 1
  cuda_graph: false
  checkpoint_seconds: 15.0
ppo:
  epochs: 2
  minibatches: 2
  clip: 0.2
a3c:
  workers: 2
dqn:
  replay_megabytes: 100.0
  updates: 1
  replay_batch: null
  target_rate: 0.05
  final_epsilon: 0.02
  exploring_share: 0.5
alphazero:
  simulations: 16
  searched_share: 0.1
  exploration: 2.0
  exploring_share: 0.5
offline:
  records: []
  logged_by: null
  labels: null
  episodes: 200000
  support: 0.1
wandb:
  enabled: false
  offline: false
  project: activeimg
  entity: null
  group: null
  images: false
  model: true
by_policy: {}
