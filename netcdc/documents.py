"""Reading the small text files that users write: configs, designs, plans, host files."""

import re
from pathlib import Path
from typing import Any

import yaml

from netcdc.errors import InputError

MAX_BYTES = 64 << 20
MAX_DEPTH = 32
MAX_FROM_ALIASES = 1_000_000  # Characters.

_TOO_DEEP = f"it nests deeper than the limit of {MAX_DEPTH}"
_QUOTED_OR_BLANK = re.compile(r"""("[^"\n]*"|'[^'\n]*')|[ \t\xa0]+""")


def read_text(path: Path, what: str, limit: int = MAX_BYTES) -> str:
    """The file as text, with any byte-order mark dropped and line ends made plain."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > limit:
        raise InputError(f"The {what} {path} is over the limit of {limit >> 20} MiB.")
    return text


def read_yaml(path: Path, what: str) -> Any:
    """The file's YAML (or JSON) as dicts, lists and strings."""
    text = _with_plain_spaces(read_text(path, what))
    try:
        document = yaml.load(text, _YamlLoader)
        _check_size(document, len(text) + MAX_FROM_ALIASES)
    except yaml.MarkedYAMLError as error:
        found = str(error).replace('in "<unicode string>", ', "")
        raise InputError(
            f"The {what} {path} is not valid YAML: {found}\nPut a space after each colon, and "
            "single quotes around a value that has any of * % # \\ or a colon."
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        cause = _TOO_DEEP if isinstance(error, RecursionError) else error
        raise InputError(f"Cannot use the {what} {path}: {cause}.") from None
    return document


def _with_plain_spaces(text: str) -> str:
    """YAML takes neither tabs nor no-break spaces as blanks. Within quotes they are data."""
    return _QUOTED_OR_BLANK.sub(lambda m: m[1] or m[0].expandtabs(2).replace("\xa0", " "), text)


class _YamlLoader(yaml.BaseLoader):
    """Leaves every scalar a string, so that YAML never reads 010 as eight or 4:3 as 243."""

    def construct_scalar(self, node: Any) -> Any:
        if node.style is None and node.value.startswith(tuple("“”„‘’")):
            raise yaml.YAMLError(f"{_line(node)} has curly quotes. Type straight ones")
        return super().construct_scalar(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"{_line(key)} repeats {key.value!r}. Keep one")
            seen.add(key.value)
        return mapping


def _line(node: yaml.Node) -> str:
    return f"line {node.start_mark.line + 1}"


def _check_size(document: Any, most: int) -> None:
    """Aliases let a few lines stand for a huge or very deep document."""
    level = [document or ""]
    for _ in range(MAX_DEPTH):
        if (most := most - sum(map(len, level))) < 0:
            raise yaml.YAMLError(f"its aliases add over {MAX_FROM_ALIASES:,} characters")
        nested = [each for each in level if not isinstance(each, str)]
        level = [inner for each in nested for inner in each]
        level += [inner for each in nested if isinstance(each, dict) for inner in each.values()]
    if level:
        raise yaml.YAMLError(_TOO_DEEP)
