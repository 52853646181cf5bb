"""This package holds small tools that know nothing of tasks."""
