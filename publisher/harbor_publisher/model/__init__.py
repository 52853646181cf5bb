"""What a task is made of, as plain values."""
