"""Releases: what a change means for old results, the versions that say so, and the lock file."""
