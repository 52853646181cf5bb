"""Publish NeMo Gym datasets as plain Harbor task folders.

The names below are the public interface, Gym's and HELPERS_PATH. Submodules are internal.
"""

from .base.problems import PublishError
from .gym import (
    PublishReport,
    harbor_format_check,
    publish_harbor,
    published_dataset_toml,
    strip_gym_table,
)
from .harbor.loader import INSTALL_HINT
from .plan.answer import ANSWER_FILE, SOLVE_SCRIPT, answer_solve_script, answer_write_command
from .plan.shim import HELPERS_PATH, separate_verifier_mode

__all__ = [
    "ANSWER_FILE",
    "HELPERS_PATH",
    "INSTALL_HINT",
    "SOLVE_SCRIPT",
    "PublishError",
    "PublishReport",
    "answer_solve_script",
    "answer_write_command",
    "harbor_format_check",
    "publish_harbor",
    "published_dataset_toml",
    "separate_verifier_mode",
    "strip_gym_table",
]
