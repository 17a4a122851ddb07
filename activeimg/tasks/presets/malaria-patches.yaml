# A 16×16 preview and two 8×8 looks: under a tenth of a 64×64 cell.
budget: 3
data: {source: malaria, size: 64}
sensor: {patch: 8, stride: 4, preview: 16}
agent: {width: 128, channels: 24, feature_gradient: 0}
augment: {rotation: 180, flips: true, shift: 0.03, zoom: 0.05, gain: 0.1}
training: {episodes: 200_000, batch_size: 128}
by_policy:
  fixed: {training: {entropy: 0.03, final_entropy: -0.05, trace_decay: 0.4}}
