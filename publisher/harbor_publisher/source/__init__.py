"""The search for a source's tasks, their files and their rows. It decides nothing."""
