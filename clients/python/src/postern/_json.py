"""JSON that keeps every digit: a number with a fraction or an exponent is a Decimal."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any


def loads(text: str) -> Any:
    return json.loads(text, parse_float=Decimal)


def dumps(value: object) -> str:
    """Like json.dumps, which cannot write a Decimal as a number."""
    if isinstance(value, Mapping):
        return "{" + ",".join(_member(k, v) for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(dumps, value)) + "]"
    if not isinstance(value, Decimal):
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    if not value.is_finite():
        raise ValueError(f"JSON has no number {value}")
    return str(value)


def _member(key: object, value: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a JSON key must be a str, not {type(key).__name__}")
    return f"{dumps(key)}:{dumps(value)}"
