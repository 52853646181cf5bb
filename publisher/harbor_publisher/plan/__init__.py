"""The planning of what is to be published, which decides everything and writes nothing."""
