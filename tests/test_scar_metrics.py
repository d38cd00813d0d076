import numpy as np
import pytest
from scipy.spatial import Delaunay

from twin.scar import metrics

GRID = np.indices((40, 30)).reshape(2, -1).T
POINTS, FACES, UVC = np.pad(GRID * 2.0, ((0, 0), (0, 1))), Delaunay(GRID).simplices, GRID / (40, 29)


def band(start, end):
    return (GRID[:, 0] - start) % 40 < end - start


def test_shifted_bands_agree_as_counted_by_hand():
    found = metrics.compare(band(12, 24), band(10, 20), POINTS, FACES, UVC)
    by_hand = {"dice": 16 / 22, "sensitivity": 8 / 10, "specificity": 26 / 30, "precision": 8 / 12, "accuracy": 34 / 40}
    by_hand |= {"generalised_dice": 2 * (8 / 100 + 26 / 900) / (22 / 100 + 58 / 900), "assd": (4 + 8) / 2}
    by_hand |= {"circumferential_shift": 7.5, "longitudinal_shift": 0, "burden": 30, "true_burden": 25}
    assert vars(found) == pytest.approx(by_hand)


def test_a_centroid_shifts_the_short_way_across_the_seam():
    assert metrics.compare(band(36, 42), band(38, 44), POINTS, FACES, UVC).circumferential_shift == pytest.approx(-5)


def test_a_missed_scar_scores_nothing_and_no_scar_has_no_score():
    missed, neither = (metrics.compare(band(0, 0), true, POINTS, FACES, UVC) for true in (band(5, 9), band(0, 0)))
    assert missed.dice == missed.sensitivity == 0 and np.isnan([missed.assd, missed.precision]).all()
    assert np.isnan(neither.dice) and neither.specificity == 1


def test_cohort_measures_match_worked_examples():
    true = np.repeat([100.0, 100, 0, 0], [32, 16, 8, 104]).reshape(10, 16)
    predicted = np.repeat([100.0, 0, 100, 0], [32, 16, 8, 104]).reshape(10, 16)
    found = metrics.regional_agreement(*(np.pad(table, ((0, 0), (0, 1))) for table in (predicted, true)))
    assert (found["accuracy"], found["f1"], found["kappa"]) == pytest.approx((0.85, 64 / 88, (0.85 - 0.6) / 0.4))
    burden = metrics.burden_agreement(np.array([12.0, 24, 36]), np.array([10.0, 20, 30]))
    assert (burden["r"], burden["bias"], burden["upper_limit"]) == pytest.approx((1, 4, 4 + 1.96 * 2))
    assert metrics.auc(np.array([3, 1, 2]), np.array([1, 0])) == pytest.approx(5.5 / 6)
