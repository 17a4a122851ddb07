# Your own folder of class folders: a binned preview, then four patches.
budget: 5
data: {source: images}
sensor: {preview: auto}
agent: {width: 128, channels: 24}
# No flips or large turns, which change the class in some data sets. Cells usually gain from both.
augment: {shift: 0.05, rotation: 8, zoom: 0.05}
training: {episodes: 100_000, max_epochs: 150, batch_size: 128}
stop: {tolerance: 0.02, guarantee: 0.95}
by_policy:
  fixed: {training: {entropy: 0.03, final_entropy: -0.05, trace_decay: 0.4}}
  # Only `full` costs more on larger images. This allows all its episodes up to 200×200.
  full: {training: {max_pixels: 4_000_000_000}}
