"""What is remembered between runs, and whether it still holds."""
