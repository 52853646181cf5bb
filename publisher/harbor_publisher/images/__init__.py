"""Dockerfiles, and the building and pinning of the images that they describe."""
