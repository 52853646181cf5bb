from pathlib import Path

from nemo_gym.verifiers.files import text_file_equals


def verify(workspace):
    expected = Path(__file__).with_name("expected.txt").read_text()
    return text_file_equals(workspace, path="sorted.txt", content=expected)
