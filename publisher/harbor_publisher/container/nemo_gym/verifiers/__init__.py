"""The text helpers that NeMo Gym verifiers import. Standard library only; Python 3.8 and newer."""

from __future__ import annotations

import math
import numbers
import re
from decimal import Decimal
from typing import Any

__all__ = ["exact_match", "final_text", "numeric_match"]

_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?")


def exact_match(
    actual: Any, expected: Any, *, strip: bool = True, case_sensitive: bool = True
) -> float:
    """1.0 if the two texts are equal. `None`, as for an absent file, equals nothing."""
    if actual is None or expected is None:
        return 0.0
    sides = [str(actual), str(expected)]
    if strip:
        sides = [side.strip() for side in sides]
    if not case_sensitive:
        sides = [side.casefold() for side in sides]
    return float(sides[0] == sides[1])


def numeric_match(
    actual: Any, expected: Any, *, rel_tol: float = 1e-6, abs_tol: float = 0.0
) -> float:
    """1.0 if the two numbers are close. A string stands for the last number in it."""
    left, right = _number(actual), _number(expected)
    if left is None or right is None:
        return 0.0
    return float(math.isclose(left, right, rel_tol=rel_tol, abs_tol=abs_tol))


def final_text(response: Any) -> str:
    """The text of the last message in an OpenAI Responses result."""
    output = _field(response, "output") or []
    messages = [item for item in output if _field(item, "type") in (None, "message")]
    content = _field(messages[-1], "content") if messages else None
    if isinstance(content, str):
        return content
    parts = [part for part in content or [] if _field(part, "type") in (None, "output_text")]
    return "".join(_field(part, "text") or "" for part in parts)


def _number(value: Any) -> float | None:
    try:
        if isinstance(value, str):
            return float(_NUMBER.findall(value)[-1].replace(",", ""))
        return float(value) if isinstance(value, (numbers.Real, Decimal)) else None
    except (IndexError, ValueError, OverflowError):
        return None


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, dict) else getattr(item, name, None)
