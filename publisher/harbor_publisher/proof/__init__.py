"""Proof that a task works: its solution passes, and doing nothing and wrong answers do not.

`proving.py` has the rule and the tally, written once. `grading.py` runs the cases on this machine,
and `trials.py` plays them in Harbor.
"""
