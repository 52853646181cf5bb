"""The report says what came of a run. It reads each dataset's `Outcome`, and nothing else."""
