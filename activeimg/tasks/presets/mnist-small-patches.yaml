# Six 4×4 looks at a 28×28 digit.
preset: mnist-patches
sensor: {patch: 4}
agent: {channels: 16}
augment: {shift: 0.03, rotation: 11, zoom: 0.1, shear: 0.1}
training: {episodes: 5_000_000, batch_size: 768, final_weight: 0.75, weight_decay: 0.03}
# Each takes about eight minutes of one core.
by_learner:
  ppo: {training: {episodes: 2_400_000, batch_size: 1536}, ppo: {epochs: 1}}
  a3c: {training: {episodes: 2_700_000}}
  dqn: {training: {episodes: 1_600_000}}
  alphazero:
    # The critic's errors outweigh the gains of distant looks, and the search would chase them.
    reward: {discount: 0.3}
    agent: {feature_gradient: 0}
    training: {episodes: 650_000, batch_size: 384, entropy: 0, final_entropy: 0}
    alphazero: {exploration: 1, exploring_share: 0.05}
  offline: {training: {episodes: 1_600_000, trace_decay: 0}, offline: {episodes: 550_000}}
