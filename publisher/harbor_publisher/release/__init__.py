"""What a change means for old results, and the versions that say so."""
