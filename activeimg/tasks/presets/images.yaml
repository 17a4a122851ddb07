# Your own folder of class folders: a binned preview, then four patches.
budget: 5
data: {source: images}
sensor: {preview: auto}
# No flips or large turns, which change the class in some data sets. Cells usually gain from both.
augment: {shift: 0.05, rotation: 8, zoom: 0.05}
training: {episodes: 150_000, max_epochs: 150, batch_size: 128}
