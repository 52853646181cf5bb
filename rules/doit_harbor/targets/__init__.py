"""The checks and actions that `graph.py` names. None imports another."""
