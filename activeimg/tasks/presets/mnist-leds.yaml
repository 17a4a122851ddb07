# Digits as phase objects, under 5×5 LEDs 7.2° apart: four exposures of one photon a pixel.
budget: 4
data: {source: mnist, val_fraction: 0.05, calibration_fraction: 0.03}
sensor: {kind: leds}
leds: {layout: grid, rows: 5, columns: 5, pitch_mm: 7.58, height_mm: 60, wavelengths_nm: 500}
optics: {na: 0.175, pixel_um: 1.4}
specimen: {model: phase, phase_rad: 2}
camera: {read_noise: 0.1, full_well: 2000}
light: {dose: 1}
augment: {shift: 0.04, rotation: 8, zoom: 0.07, shear: 0.07}
agent: {channels: 32, feature_gradient: 1}
training: {episodes: 700_000, entropy: 0.02, stack_reuse: 4}
stop: {rule: learned}
by_policy:
  # A fixed design gains from committing to a few LEDs.
  fixed: {training: {final_entropy: -0.02}}
