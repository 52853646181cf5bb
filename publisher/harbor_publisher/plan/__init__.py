"""This package plans what is to be published. It decides everything and writes nothing."""
