"""This package finds a source's tasks, their files and their rows. It decides nothing."""
