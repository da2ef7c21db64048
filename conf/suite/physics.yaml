# Pendulums: one step ahead, in free run, and chaotic.
name: physics
tracks: [dynamics, rollout, double_pendulum]
