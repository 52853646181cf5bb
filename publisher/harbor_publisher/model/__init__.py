"""Plain values that say what a task is made of."""
