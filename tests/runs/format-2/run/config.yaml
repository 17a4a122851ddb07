budget: 3
policy: adaptive
data:
  source: synthetic
  path: null
  size:
  - 16
  - 16
  group_pattern: null
  split_seed: 0
  val_fraction: 0.1
  calibration_fraction: 0.1
  test_fraction: 0.2
  synthetic_count: 200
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
  width: 8
  channels: 2
  feature_gradient: 0.5
reward:
  cost: 0.0002
  shaping: 1.0
  error_costs: {}
  discount: 1.0
augment:
  shift: 0.0
  rotation: 0.0
  zoom: 0.0
  shear: 0.0
  flips: false
  gain: 0.0
  led_brightness: 0.0
  led_shift_mm: 0.0
  defocus_um: 0.0
stop:
  rule: learned
  tolerance: 0.005
  confidence: null
leds:
  layout: grid
  rows: 3
  columns: 3
  pitch_mm: 9.0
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
  phase_rad: 1.5
  margin: 0.0
camera:
  read_noise: 1.5
  full_well: 30000.0
  bit_depth: 16
  offset: 100
  noise: true
  colour: false
light:
  dose: 500.0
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
  episodes: 1500
  max_epochs: null
  batch_size: 32
  learning_rate: 0.003
  matrix_learning_rate: 0.02
  weight_decay: 0.02
  entropy: 0.02
  final_entropy: 0.0
  trace_decay: 0.5
  final_weight: 0.6
  stack_reuse: 8
  precision: 32-true
  device: cpu
  checkpoint_seconds: 15.0
wandb:
  enabled: false
  offline: false
  project: activeimg
  entity: null
by_policy: {}
