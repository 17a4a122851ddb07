# Simulated from the NLM cells, under 19 red, green and blue LEDs. No evidence about real smears.
budget: 4
data: {source: malaria, size: 64}
sensor: {kind: leds}
leds:
  layout: rings
  ring_counts: [1, 6, 12]
  ring_radii_mm: [0, 25, 50]
  height_mm: 60
  wavelengths_nm: [630, 530, 470]
optics: {na: 0.55, pixel_um: 0.29, frame: 32}
specimen: {model: stain, phase_rad: 1, margin: 0.05}
light: {dose: 40}
agent: {width: 128, channels: 16, feature_gradient: 0}
augment: {rotation: 180, flips: true, shift: 0.02, zoom: 0.05}
training: {episodes: 100_000, batch_size: 128, entropy: 0.02, final_entropy: -0.02}
stop: {rule: learned}
