# Synthetic blood cells: a 12×12 preview, then three 5×5 looks for the parasite.
# With larger looks, binning the whole cell to as many samples would show the parasite too.
budget: 4
data: {source: synthetic, synthetic_count: 4500, test_fraction: 0.3}
sensor: {patch: 5, stride: 3, preview: 12}
agent: {width: 64, channels: 16}
augment: {flips: true}
training: {episodes: 60_000, batch_size: 64}
by_policy:
  fixed: {training: {entropy: 0.03, final_entropy: -0.05, trace_decay: 0.4}}
