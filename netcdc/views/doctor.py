"""The findings of `netcdc doctor` as text."""

from collections.abc import Sequence

from netcdc.doctor import Finding, can_run
from netcdc.views.columns import columns


def show_findings(findings: Sequence[Finding]) -> str:
    rows: list[tuple[str, str, str]] = []
    for finding in findings:
        first, *rest = finding.detail.split("\n")
        rows.append((finding.status, finding.check, first))
        rows += [("", "", line.strip()) for line in rest]
        if finding.remedy:
            rows.append(("", "", f"Remedy: {finding.remedy}"))
    verdict = "Runs can work." if can_run(findings) else "Runs cannot work until this is fixed."
    return "\n".join([*columns(rows), "", verdict])
