# From the repository's root: `wandb sweep experiments/sweep.yaml`, then the `wandb agent` it prints.
program: experiments/sweep_trial.py
project: activeimg
method: bayes
run_cap: 30
metric: {name: val/accuracy, goal: maximize}
# What follows the program is given to `activeimg train`. Add --data=PATH for your own images.
command: ["${env}", "${interpreter}", "${program}", mnist-patches, "${args}"]
parameters:
  training.episodes: {value: 200000}
  training.learning_rate: {distribution: log_uniform_values, min: 1.0e-4, max: 1.0e-2}
  training.matrix_learning_rate: {values: [null, 0.01, 0.02]}
  training.weight_decay: {values: [1.0e-5, 0.02]}
  training.entropy: {distribution: uniform, min: 0.02, max: 0.15}
  agent.width: {values: [128, 256]}
