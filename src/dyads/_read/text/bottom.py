"""Where a table ends, and its footnotes begin."""

import re

import numpy as np

from dyads._data.dates import looks_like_date
from dyads._read.names import TOTAL
from dyads._read.numbers import WORD
from dyads._read.text.profile import Profile

_FOOTNOTE = (
    r"(?i)\W*(sources?|notes?|footnotes?|quelle|fuente|fonte|copyright|data|last updated?|updated"
    r"|provisional|preliminary|generated|exported|downloaded|end|legend)\b"
    r"|[*†‡©#>\[(]|\w[/)] |\d+ \w+ \w|.*:( |$)|.*\w \w.*[a-z]{3}\.$|https?:"
)


def find_end(profile: Profile, start: int) -> int:
    """The row after the data. A name without values is data, unless it reads as prose."""
    last = start
    for i in map(int, np.flatnonzero(profile.solid)[::-1]):
        if i <= start or not _is_closing_line(profile, i):
            last = max(i, start)
            break
    end = len(profile.rows)
    if not profile.numeric.any():
        return end
    for i in range(end - 1, last, -1):
        if _is_remark(profile, i):
            end = i
        elif profile.numbers[i] > profile.words[i] and profile.counts[i] == profile.width:
            break  # a row with many gaps: what is above it is inside the table
    return end


def _is_closing_line(profile: Profile, i: int) -> bool:
    """A row of numbers whose name cannot be one of the table's: "Total" under dates or years."""
    name = profile.name(i)
    if profile.numeric[profile.lead] or profile.dated:
        return bool(re.match(TOTAL, name)) or profile.misnamed(i)
    return bool(profile.filled[i] <= 2 and profile.after_blank[i] and re.match(_FOOTNOTE, name))


def _is_remark(profile: Profile, i: int) -> bool:
    texts = [text for text in profile.texts(i) if text]
    if profile.solid[i] or not texts or (profile.numbers[i] and _is_closing_line(profile, i)):
        return True
    has_words = profile.kinds[i].max() == WORD and re.search(r"[^\W\d]{2}|[*>©]", "".join(texts))
    if not has_words or looks_like_date(profile.name(i)):
        return False
    words, numbers, set_off = profile.words[i], profile.numbers[i], profile.after_blank[i]
    fits = profile.counts[i] == profile.width
    if re.match(_FOOTNOTE, texts[0]) and profile.names.count(texts[0]) < 2:
        return bool(not (fits and numbers) or set_off or not profile.numbers[i - 1])
    if profile.misnamed(i) or (not profile.name(i) and " " in texts[0]):
        return not numbers
    if profile.lone(i):
        return bool(set_off or not fits or not _could_name_a_row(profile, texts[0]))
    if not fits:
        return bool(words > numbers or (set_off and profile.filled[i] <= 2))
    return bool(
        set_off and (2 * profile.filled[i] <= profile.usual_fill or words > max(numbers, 1))
    )


def _could_name_a_row(profile: Profile, text: str) -> bool:
    """It is no longer than the other names, or has capitals as "Bosnia and Herzegovina" has."""
    words = text.split()
    proper = len(words) <= 5 and not any(word.islower() and len(word) > 3 for word in words)
    longest = max(2, *(len(name.split()) for name in profile.names))
    return not profile.numeric[profile.lead] and (proper or len(words) <= longest)
