"""Units of length in input files, and the density that turns a volume of muscle into a mass."""

from twin.errors import TwinError

DENSITY = 1.055  # g/ml
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001}


def length_unit(size: float, plausible: tuple[float, float], what: str, stated: str | None = None) -> str:
    """The unit that puts `size` in the plausible range (mm), which spans less than a factor of ten."""
    low, high = plausible
    fitting = [unit for unit, factor in MILLIMETRES.items() if low <= size * factor <= high]
    if fitting and stated in (None, fitting[0]):
        return fitting[0]
    remedy = f"The numbers fit {fitting[0]}: use that." if fitting else "Rescale the file to mm, cm, m or um."
    raise TwinError(f"{what} {size:.4g} {stated or 'units'}, but {low:g}-{high:g} mm is expected. {remedy}")
