"""This verifier grades every task that has no tests/ folder."""

from nemo_gym.verifiers import exact_match
from nemo_gym.verifiers.files import read_text


def verify(workspace, task_data):
    answer = read_text(workspace, "answer.md")
    return exact_match(answer, task_data["expected"], case_sensitive=False)
