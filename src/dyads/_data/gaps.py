"""What counts as a missing value. In a table's numbers, a gap is always NaN."""

from collections.abc import Collection

# In a file's column of numbers: what statistical offices, databases and spreadsheets write.
AMONG_NUMBERS = (
    r"(?i)^(n/?a|n\.[ad]\.?|nd|#n/a|<na>|\(na\)|[-+]?nan|null|none|missing|\\n|\[[cxz]\]|\(x\)"
    r"|\.{1,4}|[-\u2013\u2014\u2026?]|--+|\*+|:( ?[a-z]{1,3})?)$"
)
# In a file's column of categories. The other markers, such as ND or None, are often levels there.
AMONG_LEVELS = frozenset(
    ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", "..", ":", "?")
)


def is_gap(cell: object, markers: Collection[str] = ()) -> bool:
    """Whether a label, a date, a level or an id is missing."""
    if isinstance(cell, str):
        return not cell.strip() or cell in markers
    return cell is None or str(cell) in ("nan", "NaT", "<NA>")
