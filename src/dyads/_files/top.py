"""Where a table begins: the lines above it, its header rows, and its first row of data."""

import re

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._files.dates import looks_like_date
from dyads._files.names import ID_HEADING, TIME_HEADING, is_units
from dyads._files.numbers import EMPTY, NUMBER, WORD, plain_numbers
from dyads._files.options import ReadOptions
from dyads._files.profile import Profile

_PREAMBLE_ROWS = 60  # how far down a header is sought once rows of numbers have been seen
_COMPARED_ROWS = 20


def find_top(profile: Profile, options: ReadOptions, notes: list[str]) -> tuple[int, int]:
    """The header's first row and the data's first row, which are equal if there is no header."""
    wanted = 0 if options.header is False else options.header_rows
    said = options.header if wanted is None else wanted > 0
    guesses: list[str] = []
    start = _first_data(profile, said, options.skip_rows is None, guesses)
    top = _first_header(profile, start)
    if top == start and options.skip_rows is None:
        top = start = _after_titles(profile, start, said)
    if options.skip_rows is not None:
        top, start = 0, (start if top < start else 0)
    if wanted is not None or (said and top == start):
        return top, top + (1 if wanted is None else wanted)
    line = profile.lines[min(top, len(profile.lines) - 1)]
    if top == start:
        notes.append(f"Line {line} was taken as data. If it names the columns, add --header.")
    elif start > top + 1:
        notes.append(
            f"The header was taken to be {counted(start - top, 'row')}, from line {line}. "
            "--header-rows overrides that."
        )
    elif said is None:
        notes += guesses
    return top, start


def _first_data(profile: Profile, said: bool | None, preamble: bool, guesses: list[str]) -> int:
    if not profile.numeric.any():
        return int(np.argmax(profile.filled >= profile.usual_fill)) + 1
    floor = _header_under_numbers(profile) + 1 if preamble else 0
    start = len(profile.rows)
    for i in map(int, np.flatnonzero(profile.solid)):
        if i < floor or profile.misnamed(i):
            continue
        if not _heads_numbers(profile, i, said, headed=_is_headed(profile, i) or bool(guesses)):
            start = i
            break
        floor = i + 1
        guesses.append(
            f"Line {profile.lines[i]} holds numbers, but was taken as the header. If it is data, "
            "add --no-header."
        )
    while start > floor and _is_data(profile, start - 1):
        start -= 1
    if start and profile.numbers[start - 1] and not guesses:
        guesses.append(
            f"Line {profile.lines[start - 1]} holds numbers, but was taken as the header. If it "
            "is data, add --no-header."
        )
    return start + _names_the_index(profile, start)


def _header_under_numbers(profile: Profile) -> int:
    """The header below a preamble whose lines, as "Year,2020", could pass for data; or -1."""
    first = int(profile.solid.argmax())
    narrow = profile.used.sum() <= 2
    for i in range(first + 1, min(_PREAMBLE_ROWS, len(profile.rows) - 1)):
        if not profile.names_columns(i) or profile.numbers[i] or _is_damaged(profile, i):
            continue
        if any(profile.texts(above) == profile.texts(i) for above in range(i)):
            break
        few = profile.solid[:i].sum() <= min(profile.solid[i:].sum(), 8)
        set_off = narrow and profile.after_blank[i]
        distinct = len(set(profile.texts(i)) - {""}) == profile.filled[i]
        unheaded = profile.words[i] > 1 and distinct and not _is_headed(profile, first)
        return i if few and (set_off or unheaded) else -1
    return -1


def _is_headed(profile: Profile, i: int) -> bool:
    """Whether a row just above already names the columns."""
    return any(
        profile.names_columns(above) and profile.counts[above] >= profile.used.sum() - 1
        for above in range(_first_header(profile, i), i)
    ) or (i > 0 and profile.names_columns(_above_labels(profile, i)))


def _above_labels(profile: Profile, i: int) -> int:
    """The nearest row above that has words where numbers belong, or else the first."""
    return int(np.r_[0, np.flatnonzero(profile.words[:i])][-1])


def _heads_numbers(profile: Profile, i: int, said: bool | None, headed: bool) -> bool:
    """Whether a row of numbers names the columns, as years, wavelengths or pandas' 0, 1, 2 do."""
    block = _rough_numbers(profile, i)
    known = ~np.isnan(block[0])
    first, below = block[0, known], block[1:, known]
    steps, name = np.diff(first), profile.name(i)
    whole = len(first) > 1 and not np.any(first % 1)
    monotone = len(first) > 1 and bool(np.all(steps > 0) or np.all(steps < 0))
    even = monotone and np.allclose(steps, steps[0], rtol=0.02)
    no_name = not name and not profile.numeric[profile.lead]
    years = _are_years(first) and not _are_years(below[~np.isnan(below)])
    if headed:
        return years and (no_name or (even and len(first) > 2 and abs(steps[0]) == 1))
    like_below = (
        monotone and bool(below.size) and np.mean(np.diff(below) * np.sign(steps) > 0) > 0.9
    )
    counting = whole and even and first[0] == 0 and steps[0] == 1
    fractions = bool(np.any(below % 1 > 0))
    corner = profile.kinds[i, profile.lead]
    if (
        no_name
        or re.fullmatch(f"(?i){ID_HEADING}|{TIME_HEADING}|name|sample|country", name)
        or not np.any(profile.kinds[i, profile.numeric] == NUMBER)  # such as 1 d, 2 d
        or (years and (monotone or len(first) > 3))
        or (counting and (fractions or corner == EMPTY or (len(first) > 5 and not like_below)))
        or (monotone and len(first) >= (6 if even else 10) and below.size and not like_below)
    ):
        return True
    unlike = np.all(below % 1 > 0) or not (corner != WORD or np.all(np.diff(below) > 0))
    rising = whole and monotone and steps[0] > 0 and len(first) > 2 and below.size and unlike
    if said is None and (profile.words[i] or counting or rising):
        texts = profile.texts(i)
        odd = [texts[j] for j in np.flatnonzero(profile.numeric & (profile.kinds[i] == WORD))]
        raise InputError(
            f"Line {profile.lines[i]}, with {listing(odd or texts)}, could be the columns' names "
            "or a row of data. Say which with --header or --no-header."
        )
    return False


def _rough_numbers(profile: Profile, i: int) -> Array:
    """Row i and some below, read well enough to compare them: either mark is a decimal mark."""
    rows = profile.rows[i : i + _COMPARED_ROWS]
    places = profile.cells.places(rows, np.flatnonzero(profile.numeric)[:500])
    texts = profile.cells.text.gather(places.ravel()).str.replace(",", ".", literal=True)
    values = plain_numbers(texts.str.extract(r"^([-+]?\d+\.?\d*([eE][-+]?\d+)?)( |\D|$)"))
    return np.where(np.isinf(values), np.nan, values).reshape(places.shape)


def _are_years(numbers: Array) -> bool:
    return len(numbers) > 1 and bool(
        np.all((numbers >= 1800) & (numbers < 2200) & (numbers % 1 == 0))
    )


def _is_data(profile: Profile, i: int) -> bool:
    """For a row just above the data: it may be data with gaps, or with a bad cell."""
    if profile.misnamed(i):
        return False
    if not profile.words[i]:
        return True
    if profile.dated and looks_like_date(profile.name(i)):
        return _is_headed(profile, i)
    if _is_damaged(profile, i) or (profile.numbers[i] and profile.kinds[i, profile.lead] == NUMBER):
        return _is_headed(profile, i)
    if profile.lone(i) or (profile.words[i] > 1 and not profile.numbers[i]):
        return False
    if is_units(profile.texts(i)) or not (profile.name(i) or profile.numbers[i]):
        return False
    # One word, or words among numbers: a bad cell, if the header is the one row above.
    if i and profile.texts(i)[profile.lead + 1 :] == profile.texts(i - 1)[profile.lead + 1 :]:
        return _is_headed(profile, i - 1)
    under_one = i - _first_header(profile, i) == 1 and profile.names_columns(i - 1)
    return bool(under_one and not (profile.after_blank[i] and not profile.numbers[i]))


def _is_damaged(profile: Profile, i: int) -> bool:
    """Whether the row's words, where numbers belong, look like mistyped numbers."""
    texts = profile.texts(i)
    words = [texts[j] for j in np.flatnonzero(profile.numeric & (profile.kinds[i] == WORD))]
    return len(words) <= 2 and all(
        word.startswith("#")
        or (2 * sum(map(str.isdigit, word)) >= len(word) and not looks_like_date(word))
        for word in words
    )


def _names_the_index(profile: Profile, i: int) -> bool:
    """Under a header of several levels, pandas gives the name of the index a row of its own."""
    if not (2 <= i < len(profile.rows) - 1 and profile.lone(i)):
        return False
    return all(profile.names_columns(above) and not profile.name(above) for above in (i - 1, i - 2))


def _first_header(profile: Profile, start: int) -> int:
    """The top of the block of rows above the data that name its columns, or `start`."""
    bottom = start - 1
    while bottom >= 0 and profile.lone(bottom):
        bottom -= 1
    top, narrowest = bottom + 1, int(np.flatnonzero(profile.used)[-1])
    while top and not profile.lone(top - 1) and (top > bottom or not profile.after_blank[top]):
        count = profile.counts[top - 1]
        may_be_wider = top > bottom and profile.cells.separator != " "
        if count < narrowest or (count > profile.width and not may_be_wider):
            break
        if profile.used.sum() == 1 and top <= bottom and not is_units(profile.texts(top)):
            break
        top -= 1
    named = (profile.kinds[top : bottom + 1] != EMPTY).any(axis=0)
    return top if top <= bottom and 2 * named.sum() >= profile.used.sum() - 1 else start


def _after_titles(profile: Profile, start: int, said: bool | None) -> int:
    """With no header to mark the table's top, a lone word above the numbers is a title."""
    first_solid = max(start, int(profile.solid.argmax()))
    for i in range(start, first_solid + 1):
        if profile.after_blank[i] or (i > start and profile.lone(i - 1)):
            start = i
    split_up = start == 1 and profile.words[0] > 1 and not profile.after_blank[1]
    if split_up and said is None and profile.cells.separator == ",":
        raise InputError(
            f"Line {profile.lines[0]} has {profile.counts[0]} cells, but the rows under it have "
            f"{profile.width}. Put numbers that hold a comma in quotes, or add --skip-rows "
            f"{profile.lines[0]} if that line is a title."
        )
    return start
