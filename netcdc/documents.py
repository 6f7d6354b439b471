"""Reading the small text files that users write: configs, designs, plans, host files."""

from pathlib import Path
from typing import Any

import yaml

from netcdc.errors import InputError

MAX_BYTES = 64 << 20
MAX_DEPTH = 32


def read_text(path: Path, what: str) -> str:
    """The file as text, with any byte-order mark dropped and line ends made plain."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"The {what} {path} is over the limit of {MAX_BYTES >> 20} MiB.")
    return text


class _Loader(yaml.BaseLoader):
    """Leaves every scalar a string, so that YAML never reads 010 as eight or 4:3 as 243."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it nests deeper than the limit of {MAX_DEPTH}")
        try:
            return super().compose_node(parent, index)
        finally:
            self.depth -= 1

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats {key.value!r}")
            seen.add(key.value)
        return mapping


def read_yaml(path: Path, what: str) -> Any:
    """The file's YAML (or JSON) as dicts, lists and strings."""
    text = read_text(path, what)
    try:
        return yaml.load(text.expandtabs(2), _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"The {what} {path} is not valid YAML: {error}") from None
