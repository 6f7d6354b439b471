"""Design files: YAML or JSON with `blocks` and optionally `groups`, or text, one block a line."""

import re
import unicodedata
from collections import Counter
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from netcdc.designs.design import Design
from netcdc.designs.refusals import MAX_WORKERS, refuse_above
from netcdc.documents import read_text, read_yaml
from netcdc.errors import InputError, unknown

Sets = dict[str, list[str]]  # The labels in each block or group, by where it was written.

_KEYS = ("blocks", "groups", "name", "description")
_STRUCTURED = re.compile(r"""^[ \t{"']*blocks["' \t]*:|^[ \t]*- """, re.IGNORECASE | re.MULTILINE)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # Not a spreadsheet's #REF! or #N/A.
_BRACKETED = re.compile(r"[{\[(]([^{}\[\]()]*)[}\])]")
_NAMING = re.compile("[:=]")
_LABEL = re.compile(r'"([^"]*)"|([^\s,;|"{}\[\]()]+)')
_WHOLE = re.compile(r"-?\d{1,18}")
# Numerical tools write 3 as 3.0 or 3.000e+00, and a missing value as one of these words.
_NUMBER = re.compile(r"[+-]?\d{1,18}(\.0*|\.\d+[eE][+-]?\d\d?|[eE][+-]\d\d?)?")
_MISSING = re.compile(r"nan|n/?a|null|none|#.*", re.IGNORECASE)


def read_design(path: Path) -> Design:
    text = read_text(path, "design")
    structured = path.suffix.lower() in (".yaml", ".yml", ".json") or _STRUCTURED.search(text)
    document = read_yaml(path, "design") if structured else None
    try:
        blocks, groups = _from_document(document) if structured else (_from_lines(text), {})
        labels = _check_blocks(blocks)
        _check_groups(groups, blocks, labels)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    point = {label: index for index, label in enumerate(labels)}
    numbered = [[point[label] for label in block] for block in blocks.values()]
    return Design.of(str(path), numbered, tuple(labels))


def _from_document(document: Any) -> tuple[Sets, Sets]:
    if isinstance(document, list):
        document = {"blocks": document}
    if not isinstance(document, dict):
        raise InputError("It must hold 'blocks:' and a list of blocks, like [[1, 2], [2, 3]].")
    entries = {key.strip().lower(): value for key, value in document.items()}
    for key in entries:
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    return _sets(entries.get("blocks"), "block"), _sets(entries.get("groups"), "group")


def _sets(value: Any, kind: str) -> Sets:
    if not value or value in ("~", "null"):
        return {}
    if isinstance(value, str):
        raise InputError(f"'{kind}s' must be a list of {kind}s, like [[1, 2], [2, 3]].")
    _limit(len(value), f"{kind}s")
    sets = {}
    for number, item in enumerate(value.values() if isinstance(value, dict) else value, 1):
        if isinstance(item, dict) and not any(item.values()):
            item = list(item)  # YAML reads the set {1, 2, 4} as keys without values.
        labels = _split(item) if isinstance(item, str) else item
        _limit(len(labels), "points")
        if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
            raise InputError(f"The {kind} number {number} must be a flat list of point labels.")
        sets[f"{kind} number {number}"] = list(map(_label, labels))
    return sets


def _from_lines(text: str) -> Sets:
    blocks: Sets = {}
    first_lines: dict[bool, tuple[int, str]] = {}  # The first bare block with and without a name.
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        content, name = _COMMENT.split(line, 1)[0], ""
        if not (bracketed := _bracketed(content, number)):
            name, content = _take_name(content)
        for position, piece in enumerate(bracketed or [content], 1):
            if labels := _split(piece):
                which = f"block {position}" if len(bracketed) > 1 else "block"
                blocks[f"{which} on line {number}"] = list(map(_label, labels))
                _limit(len(blocks), "blocks")
                if not bracketed:
                    first_lines.setdefault(bool(name), (number, name))
    if len(first_lines) > 1:  # Such as v = 7 above the blocks.
        (named, name), (unnamed, _) = first_lines[True], first_lines[False]
        raise InputError(
            f"Line {named} is named {name!r:.40} but line {unnamed} has no name. "
            "Start a heading with #, and name every block or none."
        )
    _refuse_headings(blocks)
    return blocks


def _bracketed(line: str, number: int) -> list[str]:
    """What each pair of brackets holds. Only names, like `B1 =`, may stand between them."""
    pieces = _BRACKETED.split(line)
    inside, outside = pieces[1::2], pieces[::2]
    for piece in outside if inside else ():
        if stray := re.search(r"\w+", _NAMING.split(piece)[-1]):
            raise InputError(
                f"Line {number} has {stray[0]!r:.40} outside its brackets. Start a heading with #, "
                "and write a block on one line, like B1 = {1, 2, 4}."
            )
    return inside


def _take_name(line: str) -> tuple[str, str]:
    """The name and the rest of `B1: 1 2 4`. In `a:0 b:1`, the colons belong to the labels."""
    name, *rest = _NAMING.split(line, 1)
    if not rest or (_NAMING.search(rest[0]) and not rest[0][0].isspace()):
        return "", line
    return name.strip(), rest[0]


def _refuse_headings(blocks: Sets) -> None:
    """A title or a header row would otherwise become a worker with files of its own."""
    uses = Counter(label for block in blocks.values() for label in set(block))
    apart = [where for where, block in blocks.items() if all(uses[x] == 1 for x in block)]
    if apart and len(apart) < len(blocks):
        raise InputError(
            f"The {apart[0]} shares no point with any other, so it looks like a heading. "
            "Start the line with #, or write the design as YAML if it is a block."
        )


def _split(text: str) -> list[str]:
    found = ((match[1] or match[2] or "").strip() for match in _LABEL.finditer(text))
    labels = list(islice(filter(None, found), MAX_WORKERS + 1))
    _limit(len(labels), "points")
    return labels


def _label(text: str) -> str:
    label = unicodedata.normalize("NFC", text.strip())
    whole = _NUMBER.fullmatch(label) and (number := Decimal(label)) == int(number)
    return str(int(number)) if whole else label


def _limit(count: int, what: str) -> None:
    refuse_above(MAX_WORKERS, count, f"or more {what}", "The design")


def _check_blocks(blocks: Sets) -> list[str]:
    """The labels: in numerical order if they are numbers, otherwise as they first appear."""
    if not blocks:
        raise InputError("It lists no blocks. Give one for each worker, like 1 2 4.")
    for where, block in blocks.items():
        if not block or "" in block:
            raise InputError(f"The {where} is empty or has an empty label.")
        [(label, count)] = Counter(block).most_common(1)
        if count > 1:
            raise InputError(f"The {where} has the point {label!r} twice. List each point once.")
    labels = list(dict.fromkeys(label for block in blocks.values() for label in block))
    _limit(len(labels), "points")
    words = [label for label in labels if not _WHOLE.fullmatch(label)]
    if words and len(words) < len(labels) and all(map(_MISSING.fullmatch, words)):
        where = next(where for where, block in blocks.items() if words[0] in block)
        raise InputError(f"The {where} has {words[0]!r} among numbers. Fill it in or remove it.")
    return labels if words else sorted(labels, key=int)


def _check_groups(groups: Sets, blocks: Sets, labels: list[str]) -> None:
    if not groups:
        return
    known = set(labels)
    group_of: dict[str, str] = {}
    for where, group in groups.items():
        for label in group:
            if label in group_of or label not in known:
                fault = "is listed twice in the groups" if label in group_of else "is in no block"
                raise InputError(f"The point {label!r} of the {where} {fault}.")
            group_of[label] = where
    for where, block in blocks.items():
        met: dict[str, str] = {}
        for label in block:
            if label not in group_of:
                raise InputError(f"The point {label!r} is in no group. Groups cover every point.")
            if (other := met.setdefault(group_of[label], label)) != label:
                raise InputError(
                    f"The {where} has both {other!r} and {label!r} of the {group_of[label]}. "
                    "In a GDD, a block has at most one point of each group."
                )
