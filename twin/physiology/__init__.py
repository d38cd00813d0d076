"""What the solvers are fed: speeds, stimuli and action potential durations."""
