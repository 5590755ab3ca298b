"""Fit advice to where the daemon shows it.

Acquisition and processing also serve the command line, and know nothing of a scan's place in the queue.
"""

import re

from scanner.models import ScanRecord, Verdict

# The command is refused while a daemon has the rig.
_WHITE_COMMAND = re.compile(r"(Take white on the page, or )?`hsscan white[^`]*`")
_RESUME = re.compile(r"\bresum(e|ing)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=\.) ")
_SCAN_AGAIN = "Scan again."


def fitted_advice(text: str, can_resume: bool) -> str:
    text = _WHITE_COMMAND.sub("Take white on the page", text)
    if can_resume or not _RESUME.search(text):
        return text
    kept = " ".join(sentence for sentence in _SENTENCE_END.split(text) if not _RESUME.search(sentence))
    return kept if _SCAN_AGAIN.lower() in kept.lower() else f"{kept} {_SCAN_AGAIN}".strip()


def fitted_verdict(verdict: Verdict, scan: ScanRecord) -> Verdict:
    findings = [
        finding.model_copy(update={"advice": fitted_advice(finding.advice, scan.unfinished)})
        for finding in verdict.findings
    ]
    return verdict.model_copy(update={"findings": findings})
