"""Maximum-entropy reinforcement learning on Gymnasium environments. It runs on the CPU."""
