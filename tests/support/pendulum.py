"""A vectorized evaluation of a policy on Pendulum-v1."""

import numpy as np

EPISODE_LENGTH = 200
INITIAL_STATES = np.random.default_rng(0).uniform([-np.pi, -1], [np.pi, 1], (200, 2))


def compute_mean_return(act):
    """Simulate Pendulum-v1's equations from all `INITIAL_STATES` as one batch."""
    angle, velocity = INITIAL_STATES.T
    cost = 0.0
    for _ in range(EPISODE_LENGTH):
        observations = np.column_stack([np.cos(angle), np.sin(angle), velocity])
        torque = act(observations.astype(np.float32))[:, 0]
        wrapped_angle = (angle + np.pi) % (2 * np.pi) - np.pi
        cost += np.mean(wrapped_angle**2 + 0.1 * velocity**2 + 0.001 * torque**2)
        velocity = np.clip(velocity + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        angle = angle + 0.05 * velocity
    return -cost
