"""Keeps text from becoming a formula when a CSV file is opened in a spreadsheet, in a way that reading undoes."""

import re

# Outer spaces are guarded too, because reading trims those of a bare cell.
_NEEDS_GUARD = re.compile(r"'*[=+\-@\s].*|.*\s'*", re.DOTALL)


def guard(text: str) -> str:
    if not _NEEDS_GUARD.fullmatch(text):
        return text
    return f"'{text}'" if text.rstrip("'")[-1].isspace() else f"'{text}"


def unguard(cell: str) -> str:
    """The text of a trimmed cell. An apostrophe that `guard` would not have added belongs to the text."""
    return next((text for text in (cell[1:-1], cell[1:]) if text and guard(text) == cell != text), cell)
