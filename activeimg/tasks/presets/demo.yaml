# Synthetic blood cells: a 12×12 preview, then three 8×8 looks for the parasite.
budget: 4
data: {source: synthetic}
sensor: {patch: 8, stride: 4, preview: 12}
agent: {width: 64, channels: 16}
augment: {flips: true}
training: {episodes: 50_000, batch_size: 64}
by_policy:
  fixed: {training: {entropy: 0.03, final_entropy: -0.05, trace_decay: 0.4}}
