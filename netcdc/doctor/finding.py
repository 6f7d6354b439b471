"""One result of a check."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

Status = Literal["ok", "warning", "failed"]  # Failed only if a run could not work.


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str
    remedy: str | None = None

    @classmethod
    def of_error(cls, check: str, status: Status, error: Exception | str) -> Self:
        """One of netcdc's messages, which give the cause and then the remedy."""
        text = str(error)
        detail, _, remedy = text.rpartition("\n")
        if not detail:
            *cause, remedy = re.split(r"(?<=\.) ", text)
            detail = " ".join(cause)
        return cls(check, status, detail or text, remedy.strip() if detail else None)


def can_run(findings: Iterable[Finding]) -> bool:
    return all(finding.status != "failed" for finding in findings)
