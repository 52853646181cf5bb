"""Dockerfiles, and the images that are built from them."""
