"""This package works out what a change means for old results, and gives versions that say so."""
