"""The output and its work folder. Writing decides nothing."""
