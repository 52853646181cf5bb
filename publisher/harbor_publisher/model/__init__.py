"""These plain values say what a task is made of."""
