"""What a run says. It reads `Outcome`s, and nothing else."""
