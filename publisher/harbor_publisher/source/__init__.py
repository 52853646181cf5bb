"""What is in a source: its tasks, their covered files and rows. Nothing here decides."""
