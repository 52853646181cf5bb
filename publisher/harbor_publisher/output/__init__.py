"""This package writes the output and its work folder. It decides nothing about a task."""
