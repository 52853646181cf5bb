"""The output and its work folder. Nothing here decides anything about a task."""
