# A 12×12 preview and four 8×8 looks: under a tenth of a 64×64 cell.
budget: 5
data: {source: malaria, size: 64}
sensor: {patch: 8, stride: 4, preview: 12}
augment: {rotation: 180, flips: true, shift: 0.03, zoom: 0.05, gain: 0.1}
training: {episodes: 150_000, batch_size: 128}
