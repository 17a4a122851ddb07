# Your own measured single-LED stacks: four exposures, synthesised as weighted sums of frames.
budget: 4
data: {source: led-stacks}
sensor: {kind: leds}
agent: {width: 128, channels: 16, feature_gradient: 0}
# No flips or turns, which need the positions of a symmetric array.
augment: {shift: 0.05}
training: {episodes: 200_000, max_epochs: 200, batch_size: 128, entropy: 0.02, final_entropy: -0.02}
