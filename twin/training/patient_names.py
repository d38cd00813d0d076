"""Which scans are one patient's, by the names of their folders."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

MOST_VISITS = 8  # a name that more scans share is a group's

_VISIT = r"((scan|visit|session|ses|study|exam|timepoint|tp|follow ?up|fu) ?\d*|[vt]\d|baseline|pre|post|acute|chronic)"
_DATE = r"(19|20)\d\d ?\d\d ?\d\d"
_GROUP = r"train(ing)?|test(ing)?|val(id(ation)?)?|(site|cent(er|re)|fold|group|batch) ?(\d+|[a-z])"
# A bare number or letter counts visits only after the patient's own number.
_ENDING = re.compile(rf"( ({_VISIT}|{_DATE}))+$|(?<=\d)( \d{{1,2}}| ?[a-z])$")
_NO_PATIENT = re.compile(rf"{_VISIT}|{_DATE}|{_GROUP}")
_PATIENT = r"patient|subject|case|sub|pat|pt|p"
_NUMBERED = re.compile(rf"({_PATIENT}) ?[a-z]?\d.*")
_PLAIN = re.compile(rf"{_VISIT}|{_GROUP}|{_PATIENT}|npz|[a-z]|\d+")


def patients_of(paths: Sequence[Path]) -> list[str]:
    """For each scan's relative path, its outermost folder that is no visit's or group's, less a visit's ending.

    In doubt scans are joined, since a patient in two folds flatters the scores.
    """
    choices = [_candidates([_words(part) for part in path.parts]) for path in paths]
    while max(Counter(parts[0] for parts in choices if len(parts) > 1).values(), default=0) > MOST_VISITS:
        choices = [parts[1:] or parts for parts in choices]  # the folders beside a group's are groups' too
    stems = [_ENDING.sub("", parts[0]) for parts in choices]
    counts = Counter(stem for stem, _ in set(zip(stems, (parts[0] for parts in choices), strict=True)))
    return [stem if counts[stem] <= MOST_VISITS else parts[0] for stem, parts in zip(stems, choices, strict=True)]


def are_plain(paths: Sequence[Path]) -> bool:
    """Whether the names hold only common words and short numbers, which identify nobody."""
    text = _words(" ".join(part for path in paths for part in path.parts))
    words = re.findall(r"follow up|[^\W\d]+|\S+", re.sub(r"(\d+)", r" \1 ", text))
    return not re.search(rf"\d{{5}}|{_DATE}", text) and all(map(_PLAIN.fullmatch, words))


def _candidates(parts: list[str]) -> list[str]:
    numbered = list(filter(_NUMBERED.fullmatch, parts))
    named = [part for part in parts if not _NO_PATIENT.fullmatch(part)]
    dated = [part for part in parts if re.fullmatch(_DATE, part)]  # a hospital's number can look like a date
    return numbered[:1] or named or dated[:1] or parts[-1:]


def _words(name: str) -> str:
    return re.sub(r"[ _.-]+", " ", name.lower())
