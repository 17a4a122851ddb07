# A 12×12 window moves over drawn tissue, at -1 a move, until it is on the lesion.
budget: 32
learner: dqn
data: {source: tissue, synthetic_count: 8100}
sensor: {kind: endoscope}
agent: {width: 128, channels: 16}
reward: {discount: 0.95}
training: {episodes: 24_000, batch_size: 128, learning_rate: 0.002, matrix_learning_rate: 0.01}
dqn: {updates: 12, replay_batch: 256}
