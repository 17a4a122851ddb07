# Two looks at nine tiles, small enough to solve exactly. Looking ahead gives 100%, and greed 70%.
budget: 2
data: {source: signpost, synthetic_count: 10_000}
sensor: {patch: 4, stride: 4}
agent: {width: 64, channels: 8}
training: {episodes: 100_000, batch_size: 256, entropy: 0.5, trace_decay: 0.9}
