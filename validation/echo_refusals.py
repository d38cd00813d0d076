"""What GHOST-CAT refuses, and how far from the thresholds. They were set on these, the training subjects left out."""

from itertools import islice

import numpy as np
from scipy import ndimage

from twin.training.echo import is_left_out
from twin_models.ghostcat.inference import LEAST_AGREEMENT, LEAST_CERTAINTY, check, estimate
from twin_models.ghostcat.measures import overlaps, voxelise
from validation.common import print_table
from validation.echo_scores import examples

SUBJECTS = 16


def refusal(attempt, *arguments):
    try:
        attempt(*arguments)
    except ValueError as error:
        return str(error)
    return ""


def speckle(shape, random):
    """Fully developed, and log-compressed as on a scanner's screen."""
    real, imaginary = ndimage.gaussian_filter(random.standard_normal((2, *shape), np.float32), (0, 1, 1, 0.6))
    power = real**2 + imaginary**2
    return np.clip(130 + 20 * np.log(power / power.mean()), 1, 255)


def without_heart(image, random):
    """Volumes like this scan that hold no ventricle."""
    sector, grain = image > 0, speckle(image.shape, random)
    radii = np.linalg.norm(np.indices(image.shape).T - np.divide(image.shape, 2), axis=-1).T
    blocks = image[:72, :72, -72:]
    side = np.array(blocks.shape) // 12
    blocks = blocks[: 12 * side[0], : 12 * side[1], : 12 * side[2]].reshape(side[0], 12, side[1], 12, side[2], 12)
    mixed = random.permutation(blocks.transpose(0, 2, 4, 1, 3, 5).reshape(-1, 12, 12, 12))
    return {
        "Blank": np.zeros_like(image),
        "White noise": random.integers(256, size=image.shape),
        "Speckle in the sector": grain * sector,
        "Speckle with a round cyst": grain * sector * np.where(radii < random.uniform(10, 20), 0.25, 1),
        "The scan's blocks shuffled": mixed.reshape(*side, 12, 12, 12).transpose(0, 3, 1, 4, 2, 5).reshape(12 * side),
    }


def spoiled(image, random):
    middle = np.arange(image.shape[0])[:, None, None] < image.shape[0] / 2
    return {
        "Half the sector missing": image * middle,
        "Cut off above the base": image * (np.arange(image.shape[2]) < 0.45 * image.shape[2]),
        "Drowned in speckle": (0.25 * image + speckle(image.shape, random)) * (image > 0),
    }


def report(model, options):
    results, random = {}, np.random.default_rng(0)
    for example in islice((one for one in examples(options.folder, "train") if is_left_out(one.patient)), SUBJECTS):
        image, true = example.images[0], example.labels[0]
        hearts = {"As scanned": image} | spoiled(image, random)
        for name, volume in (hearts | without_heart(image, random)).items():
            found = estimate(model.network, volume[None], example.affine)
            dice = (
                overlaps(voxelise(found.meshes[0], true.shape, example.affine), true)[0] if name in hearts else np.nan
            )
            results.setdefault(name, []).append(
                (found.certainty[0], found.agreement[0], dice, bool(refusal(check, found)))
            )
    rows = []
    for name, table in results.items():
        certainty, agreement, dice, refused = np.transpose(table)
        ranges = [f"{one.min():.2f} to {one.max():.2f}" for one in (certainty, agreement)]
        kept = dice[(refused == 0) & np.isfinite(dice)]
        rows.append((name, f"{refused.sum():.0f} of {len(table)}", *ranges, kept.min() if len(kept) else ""))
    title = f"Refusals of simulated scans: certainty under {LEAST_CERTAINTY}, or agreement under {LEAST_AGREEMENT}"
    print_table(title, ["Volume", "Refused", "Certainty", "Agreement", "Worst cavity Dice not refused"], rows)
