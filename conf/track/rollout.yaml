name: rollout
