# Two looks at nine tiles, small enough to solve exactly. Looking ahead gives 100%, and greed 70%.
budget: 2
data: {source: signpost, synthetic_count: 10_000}
sensor: {patch: 4, stride: 4}
agent: {width: 64, channels: 8}
# The classifier has to see the signpost with its corner often, so every learner explores for long.
training: {episodes: 120_000, learning_rate: 0.01, entropy: 0.5, trace_decay: 0.9}
by_learner:
  ppo: {training: {episodes: 70_000}}
  a3c: {training: {episodes: 200_000}}
  dqn: {training: {episodes: 40_000, trace_decay: 0}, dqn: {updates: 4, exploring_share: 1}}
  alphazero:
    training: {episodes: 160_000, entropy: 0}
    alphazero: {simulations: 12, exploring_share: 0.9}
  offline: {training: {episodes: 100_000, trace_decay: 0}, offline: {episodes: 50_000}}
