"""Plain values and small tools that every other folder uses."""
