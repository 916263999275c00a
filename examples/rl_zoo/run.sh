#!/usr/bin/env bash
# Train with RL Baselines3 Zoo (pip install rl_zoo3) into ./logs, and score the run exactly.
set -euo pipefail

python -m rl_zoo3.train --algo ppo --conf-file "$(dirname "$0")/ppo.yml" --seed 0 --eval-freq -1 \
  --gym-packages exactgym --env exactgym/DiceRace-v0 --env-kwargs target:12 --verbose 0
python -m exactgym evaluate dice-race logs/ppo/exactgym-DiceRace-v0_1
