"""This package reads Dockerfiles, and builds and pins the images that they describe."""
