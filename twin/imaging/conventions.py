"""Which number of a label file means which part of the heart."""

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np

from twin.errors import TwinError, suggest
from twin_solvers.arrays import Floats, Ints

RV, WALL, LV = 1, 2, 3
ROLES = {"rv": RV, "myocardium": WALL, "lv": LV}
Convention = Mapping[str, int | Sequence[int]]  # a role's number, or its numbers
_LV_FIRST: Convention = {"lv": 1, "myocardium": 2, "rv": 3}
CONVENTIONS: dict[str, Convention] = {
    "acdc": ROLES,
    "ukbb": _LV_FIRST,
    "mnms": _LV_FIRST,
    "mnms2": _LV_FIRST,
    "emidec": {"lv": 1, "myocardium": (2, 3, 4)},  # with infarct and no-reflow
    "myops": {"lv": 500, "myocardium": (200, 1220, 2221), "rv": 600},  # with oedema and scar
    "mmwhs": {"lv": 500, "myocardium": 205, "rv": 600},
    "totalsegmentator": {"myocardium": 1, "lv": 3, "rv": 5},  # its heartchambers_highres task
}
MAX_LABELS = 32
MIN_RINGED = 0.55  # the share of the LV cavity's surface that lies on its wall


def label_values(voxels: Floats) -> Floats:
    """The distinct values of a label volume, in order; none if it is an image."""
    sample = np.unique(voxels.ravel()[:: max(voxels.size // 10**5, 1) | 1].round(2))
    if len(sample) > MAX_LABELS:
        return sample[:0]
    values = np.unique(np.r_[0, np.unique(voxels[voxels != 0]).round(2)])
    return values if len(values) <= MAX_LABELS and (values == values.round()).all() else values[:0]


def holds_labels(voxels: np.ndarray) -> bool:
    """Whether a volume has only the few small numbers, or the known codes, that label files have."""
    values = label_values(voxels)
    codes = np.hstack([numbers for convention in CONVENTIONS.values() for numbers in convention.values()])
    return len(values) > 1 and (values.max() <= MAX_LABELS or np.isin(values, codes[codes > MAX_LABELS]).sum() > 1)


def in_roles(voxels: np.ndarray, spacing: Floats, convention: str | Convention | None) -> tuple[Ints, list[str]]:
    """(phase, slice, row, column) labels as RV, WALL and LV, and notes. The anatomy checks any convention."""
    values = label_values(voxels)
    if not len(values):
        raise TwinError(
            "it is an image, or labels blurred by resampling: its voxels are not a few whole numbers. "
            "Give images as `cine`, and resample labels by nearest neighbour."
        )
    if len(values) < 3:
        raise TwinError("no heart is labelled in it: the LV cavity and the myocardium each need a label.")
    if voxels.dtype == np.uint8:
        codes = np.searchsorted(values, np.arange(256)).astype(np.uint8)[voxels]
    else:
        codes = np.array([np.searchsorted(values, phase.round()).astype(np.uint8) for phase in voxels])
    contact = _contact(codes, len(values), spacing)
    if convention is None:
        roles = _roles_by_anatomy(contact, values)
        _check_roles(roles, contact, values, None)
        return roles[codes], [f"The labels were told apart by their anatomy: {_described(roles, values)}."]
    roles = _roles_by_name(convention, values)
    _check_roles(roles, contact, values, f"the '{convention}' convention" if isinstance(convention, str) else None)
    unused = ", ".join(f"{value:g}" for value in values[(roles == 0) & (values != 0)])
    return roles[codes], [f"Labels that are no part of the ventricles were ignored: {unused}."] * bool(unused)


def _contact(codes: Ints, count: int, spacing: Floats) -> Floats:
    """(label, label) mm² of shared surface. Between thick slices, touching says little and is not counted."""
    contact = np.zeros(count * count)
    for axis in np.flatnonzero(spacing < 2.5 * spacing.min()):
        along = np.moveaxis(codes[:: max(len(codes) // 4, 1)] if codes[0].any() else codes, axis + 1, 0)
        differ = along[1:] != along[:-1]
        pairs = along[1:][differ].astype(int) * count + along[:-1][differ]
        contact += np.bincount(pairs, minlength=count * count) * spacing.prod() / spacing[axis]
    return contact.reshape(count, count) + contact.reshape(count, count).T


def _ringed(contact: Floats, cavity: Ints, wall: Ints) -> float:
    """The share of a cavity's surface that lies on a wall. Both are indices of labels."""
    surface = contact[cavity].sum() - contact[np.ix_(cavity, cavity)].sum()
    return float(contact[np.ix_(cavity, wall)].sum() / max(surface, 1e-9))


def _roles_by_anatomy(contact: Floats, values: Floats) -> Ints:
    """The LV is the cavity that the myocardium rings, and the RV is the myocardium's next largest neighbour."""
    labels = np.flatnonzero(values)
    ringed = [pair for pair in permutations(labels, 2) if contact[pair] > MIN_RINGED * contact[pair[0]].sum()]
    if not ringed:
        raise TwinError(
            "no heart is labelled in it: no label is a cavity ringed by a wall. Check the file, or set `convention`."
        )
    large = [pair for pair in ringed if contact[pair] > 0.5 * max(contact[other] for other in ringed)]
    cavity, wall = max(large, key=lambda pair: contact[pair] / contact[pair[0]].sum())
    roles = np.zeros(len(values), np.uint8)
    roles[[cavity, wall]] = LV, WALL
    beside = np.where((roles == 0) & (values != 0), contact[wall], 0)
    lining = contact[cavity] > 0.15 * contact.sum(axis=1)
    if ((beside > 0.4 * contact.sum(axis=1)) & lining).any() or np.sort(beside)[-2] > 0.6 * beside.max():
        raise TwinError("its labels cannot be told apart by their anatomy alone. Set `convention`.")
    if beside.any():
        roles[np.argmax(beside)] = RV
    return roles


def _roles_by_name(convention: str | Convention, values: Floats) -> Ints:
    if isinstance(convention, str):
        if convention.lower() not in CONVENTIONS:
            raise TwinError(f"'{convention}' is not a label convention. {suggest(convention, CONVENTIONS)}")
        convention = CONVENTIONS[convention.lower()]
    roles = np.zeros(len(values), np.uint8)
    for name, numbers in convention.items():
        if name not in ROLES:
            raise TwinError(f"'{name}' is not a part that the convention can name. {suggest(name, ROLES)}")
        chosen = np.isin(values, numbers)
        if roles[chosen].any() or 0 in values[chosen]:
            raise TwinError(f"the convention gives {name} the number of another part, or 0. Correct it.")
        roles[chosen] = ROLES[name]
    return roles


def _check_roles(roles: Ints, contact: Floats, values: Floats, name: str | None) -> None:
    rv, wall, lv = (np.flatnonzero(roles == role) for role in (RV, WALL, LV))
    left, right = _ringed(contact, lv, wall), _ringed(contact, rv, wall)
    if min(left, right) > 0.7:
        raise TwinError("its myocardium rings both ventricles. Label only the LV's wall, with the septum, as such.")
    if left > max(MIN_RINGED, right):
        return
    name = name or "the given convention"
    if right > MIN_RINGED:
        swapped = np.array([0, LV, WALL, RV])[roles]
        raise TwinError(
            f"the ventricles are swapped: under {name} the myocardium rings the RV, not the LV. By the anatomy, "
            f"{_described(swapped, values)}. Correct `convention`, or leave it out."
        )
    raise TwinError(
        f"its labels ({', '.join(f'{value:g}' for value in values if value)}) do not fit {name}: the myocardium "
        "does not ring an LV cavity. Correct `convention`, or leave it out."
    )


def _described(roles: Ints, values: Floats) -> str:
    names = {RV: "the RV", WALL: "the myocardium", LV: "the LV"}
    return ", ".join(f"{value:g} is {names[int(role)]}" for value, role in zip(values, roles, strict=True) if role)
