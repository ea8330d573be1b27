"""What the report of a run says."""

from equirec.report.layout import Page
from equirec.report.plain import Document


def run_page(document: Document) -> Page:
    return Page(title="Fairness report", verdict=f"Verdict: {document['verdict']}.")
