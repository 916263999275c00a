exactgym/DiceRace-v0:
  policy: MlpPolicy
  n_timesteps: 30000
  n_envs: 16
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  gamma: 1.0
  learning_rate: lin_3e-3
  normalize: true
