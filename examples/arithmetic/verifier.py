from nemo_gym.verifiers import numeric_match
from nemo_gym.verifiers.files import read_text


def verify(workspace, task_data):
    return numeric_match(read_text(workspace, "answer.md"), task_data["result"])
