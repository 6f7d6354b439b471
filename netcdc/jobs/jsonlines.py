"""Writing many values as JSON at once."""

import json
from collections.abc import Sequence
from typing import Any

_DIVIDER = "\ud800"  # Half a surrogate pair, which no text that can be written as UTF-8 holds.


def encode_each(encoder: json.JSONEncoder, values: Sequence[Any]) -> list[str]:
    """The JSON of each value, from one call: setting up costs more than a small value does."""
    divided = [_DIVIDER] * (2 * len(values) - 1)
    divided[::2] = values
    comma = encoder.item_separator
    return encoder.encode(divided)[1:-1].split(f'{comma}"{_DIVIDER}"{comma}') if values else []
