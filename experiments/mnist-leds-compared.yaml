# `mnist-leds`, with a shorter schedule for the policies that are far from the agent either way.
preset: mnist-leds
by_policy:
  centre: &short {training: {episodes: 100_000}}
  bright-field: *short
  dark-field: *short
  dpc: *short
  random: *short
  greedy: *short
  full: {training: {episodes: 150_000}}
