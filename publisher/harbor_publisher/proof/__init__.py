"""Proof that a task's solution passes, and that other attempts fail.

`cases.py` lists the attempts and has the rule for rewards. `proving.py` knows which are still due.
`grading.py` runs them on this machine, and `trials.py` plays them in Harbor. `verdicts.py` and
`passes.py` keep the results.
"""
