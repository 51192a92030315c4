"""Where a table begins: the lines above it, its header rows, and its first row of data."""

import re

import numpy as np

from dyads._base.arrays import Array
from dyads._base.errors import InputError
from dyads._base.labels import counted, listing
from dyads._data.dates import TIME_HEADING, looks_like_date
from dyads._read.names import ID_HEADING, is_units
from dyads._read.numbers import EMPTY, NUMBER, plain_numbers
from dyads._read.options import ReadOptions
from dyads._read.text.profile import Profile

_PREAMBLE_ROWS = 60  # how far down a header is sought once rows of numbers have been seen
_COMPARED_ROWS = 20
_CORNER = (
    rf"(?i){ID_HEADING}|{TIME_HEADING}|.*\\.*|name|label|sample|country|land|pays|region|state|city"
    r"|area|site|station|item|user|series|variable|gene|species|wavelength"
)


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
    start = _with_rows_above(profile, start, floor)
    if start and profile.numbers[start - 1] and not guesses:
        guesses.append(
            f"Line {profile.lines[start - 1]} holds numbers, but was taken as the header. If it "
            "is data, add --no-header."
        )
    return start + _names_the_index(profile, start)


def _with_rows_above(profile: Profile, solid: int, floor: int) -> int:
    """The data begins above its first solid row if the rows there have many gaps, or bad cells."""
    start = solid
    while start > floor and _is_data(profile, start - 1):
        start -= 1
        if start == solid - _COMPARED_ROWS:  # pass over a long run of such rows, up to near its top
            other = (profile.words > profile.words[start:solid].max()) | (
                profile.counts != profile.width
            )
            start = min(start, np.r_[floor, np.flatnonzero(other[:start])].max() + _PREAMBLE_ROWS)
    return int(start)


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
    if i and profile.names_columns(_above_labels(profile, i)):
        return True
    return any(map(profile.names_columns, range(_first_header(profile, i), i)))


def _above_labels(profile: Profile, i: int) -> int:
    """The nearest row above that has words where numbers belong, or else the first."""
    return int(np.r_[0, np.flatnonzero(profile.words[:i])][-1])


def _heads_numbers(profile: Profile, i: int, said: bool | None, headed: bool) -> bool:
    """Whether a row of numbers names the columns, as years, wavelengths or pandas' 0, 1, 2 do."""
    block = _rough_numbers(profile, i)
    known = ~np.isnan(block[0])
    first, below = block[0, known], block[1:, known]
    step, years = _even_step(first), _are_years(first) and not _are_years(below[~np.isnan(below)])
    if headed:
        return years and (profile.nameless(i) or (abs(step) == 1 and len(first) > 2))
    if profile.dated and looks_like_date(profile.name(i)) and not profile.words[i]:
        return False
    counting, labelled = step == 1 and first[0] == 0, not profile.numeric[profile.lead]
    if (
        _has_header_marks(profile, i)
        or (years and (_direction(first) or len(first) > 3))
        or (counting and (np.any(below % 1 > 0) or profile.kinds[i, profile.lead] == EMPTY))
        or _is_an_axis(first, below)
    ):
        return True
    rising = _direction(first) > 0 and len(first) > 2 and not np.any(first % 1)
    apart = (
        rising
        and below.size
        and (np.all(below % 1 > 0) or (labelled and len(below) > 2 and _apart(first, below)))
    )
    if said is None and (profile.words[i] or (counting and not labelled) or apart):
        raise InputError(
            f"Line {profile.lines[i]}, with {listing(profile.stray_words(i) or profile.texts(i))}, "
            "could be the columns' names or a row of data. Say which with --header or --no-header."
        )
    return False


def _has_header_marks(profile: Profile, i: int) -> bool:
    """An empty or a telling corner, or numbers with signs that those below lack: 5% or 2 d."""
    if profile.nameless(i) or re.fullmatch(_CORNER, profile.name(i)):
        return True
    if i + 1 == len(profile.rows):
        return False
    own, next_ = (
        [profile.texts(k)[j] for j in np.flatnonzero(profile.numeric)[:8]] for k in (i, i + 1)
    )
    signed = [[bool(re.search(r"\d ?[%a-z]$", text)) for text in row] for row in (own, next_)]
    return len(own) > 1 and all(signed[0]) and not any(signed[1])


def _is_an_axis(first: Array, below: Array) -> bool:
    """Many numbers in order, such as wavelengths or ids, over rows that are not in that order."""
    even, direction = bool(_even_step(first)), _direction(first)
    if not (direction and below.size and len(first) >= (6 if even else 10)):
        return False
    moves = np.diff(below) * direction
    unordered = np.sum(moves < 0) >= 0.1 * np.sum(moves > 0)
    return bool(unordered and (even or _apart(first, below) or not np.any(first % 1)))


def _apart(first: Array, below: Array) -> bool:
    return not np.any((below >= first.min()) & (below <= first.max()))


def _direction(numbers: Array) -> int:
    """1 if they rise throughout, -1 if they fall, and otherwise 0."""
    signs = set(np.sign(np.diff(numbers)).tolist())
    return int(signs.pop()) if len(signs) == 1 else 0


def _even_step(numbers: Array) -> float:
    steps = np.diff(numbers)
    return float(steps.mean()) if len(steps) and np.allclose(steps, steps[0], 0.02, 0) else 0.0


def _rough_numbers(profile: Profile, i: int) -> Array:
    """Row i and some below, read well enough to compare them: either mark is a decimal mark."""
    rows = profile.rows[i : i + _COMPARED_ROWS]
    places = profile.cells.places(rows, np.flatnonzero(profile.numeric)[:500])
    texts = profile.cells.text.gather(places.ravel()).str.replace(",", ".", literal=True)
    values = plain_numbers(texts.str.extract(r"^([-+]?\d+\.?\d*([eE][-+]?\d+)?)( |\D|$)"))
    return np.where(np.abs(values) < 1e300, values, np.nan).reshape(places.shape)


def _are_years(numbers: Array) -> bool:
    return len(numbers) > 1 and bool(
        np.all((numbers >= 1800) & (numbers < 2200) & (numbers % 1 == 0))
    )


def _is_data(profile: Profile, i: int) -> bool:
    """For a row just above the data: it may be data with gaps, or with a bad cell."""
    if profile.misnamed(i) or (
        profile.nameless(i)
        and not profile.solid[i]
        and (profile.words[i] or not profile.numbers[i])
    ):
        return False
    if not profile.words[i]:
        return True
    if profile.dated and looks_like_date(profile.name(i)):
        return _is_headed(profile, i)
    if _is_damaged(profile, i) or (profile.numbers[i] and profile.kinds[i, profile.lead] == NUMBER):
        return _is_headed(profile, i)
    if profile.lone(i) or (profile.words[i] > 1 and not profile.numbers[i]):
        return False
    if is_units(profile.texts(i)):
        return False
    # One word, or words among numbers: a bad cell, if the header is the one row above.
    if i and profile.texts(i)[profile.lead + 1 :] == profile.texts(i - 1)[profile.lead + 1 :]:
        return _is_headed(profile, i - 1)
    if profile.used.sum() == 1 and i and profile.name(i - 1).count(" ") > 1:
        return _is_headed(profile, i - 1) and i > 1  # what is above is a title
    under_one = i - _first_header(profile, i) == 1 and profile.names_columns(i - 1)
    return bool(under_one and not (profile.after_blank[i] and not profile.numbers[i]))


def _is_damaged(profile: Profile, i: int) -> bool:
    """Whether the row's words, where numbers belong, look like mistyped numbers."""
    words = profile.stray_words(i)
    return len(words) <= 2 and all(
        word.startswith("#")
        or (2 * sum(map(str.isdigit, word)) >= len(word) and not _is_numbered_name(word))
        for word in words
    )


def _is_numbered_name(word: str) -> bool:
    """As x1 or 2020Q1, but not as O5."""
    return looks_like_date(word) or bool(re.fullmatch(r"(?![OIl]\d)[A-Za-z]+\d+", word))


def _names_the_index(profile: Profile, i: int) -> bool:
    """Under a header of several levels, pandas gives the name of the index a row of its own."""
    if not (2 <= i < len(profile.rows) - 1 and profile.lone(i)) or is_units(profile.texts(i - 1)):
        return False
    return all(profile.names_columns(above) and not profile.name(above) for above in (i - 1, i - 2))


def _first_header(profile: Profile, start: int) -> int:
    """The top of the block of rows above the data that name its columns, or `start`."""
    bottom = start - 1
    while bottom >= 0 and profile.lone(bottom):
        bottom -= 1
    if bottom < 0 or not _spans_table(profile, bottom, may_be_wider=profile.cells.separator != " "):
        return start
    top = bottom
    while top and not profile.after_blank[top] and _extends_header(profile, top):
        top -= 1
    if profile.used.sum() <= 2 and bottom - top > 1 and bottom < start - 1:
        return start  # an instrument's settings, and then a line such as XYDATA
    named = (profile.kinds[top : bottom + 1] != EMPTY).any(axis=0)
    return top if 2 * named.sum() >= profile.used.sum() - 1 else start


def _spans_table(profile: Profile, i: int, may_be_wider: bool = False) -> bool:
    long_enough = profile.counts[i] >= np.flatnonzero(profile.used)[-1]
    return bool(long_enough and (may_be_wider or profile.counts[i] <= profile.width))


def _extends_header(profile: Profile, top: int) -> bool:
    """Whether the row above belongs to it. A lone word is a title, unless names are above it."""
    if not _spans_table(profile, top - 1):
        return False
    if profile.used.sum() == 1:
        return is_units(profile.texts(top))
    if not profile.lone(top - 1):
        return True
    inside = top > 1 and not profile.after_blank[top - 1] and _spans_table(profile, top - 2)
    return bool(inside and profile.words[top - 2] > 1 and profile.names_columns(top - 2))


def _after_titles(profile: Profile, start: int, said: bool | None) -> int:
    """With no header to mark the table's top, a lone word above the numbers is a title."""
    first_solid = max(start, int(profile.solid.argmax()))
    for i in range(start, min(first_solid + 1, len(profile.rows))):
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
