#!/bin/sh
if PYTHONPATH=/app pytest -q /tests/test_slug.py; then reward=1; else reward=0; fi
echo "$reward" >/logs/verifier/reward.txt
