import numpy as np
import pytest
import shapely
from scipy import ndimage
from scipy.stats import spearmanr

from wsimil import WsimilError
from wsimil.metrics.agreement import spearman
from wsimil.metrics.froc import (
    BACKGROUND,
    ISOLATED_CELLS,
    Findings,
    detections,
    find_lesions,
    findings,
    froc,
    neighbours,
)


def test_lesions_by_hand():
    # A square of side s, with its margins, has a major axis of about 1.13 (s + 65): under 275 up to s = 175.
    ring = shapely.box(0, 0, 1000, 1000) - shapely.box(200, 200, 800, 800)
    small, large = shapely.box(2000, 0, 2160, 160), shapely.box(3000, 0, 3200, 200)
    near_pair = shapely.box(4000, 0, 4100, 100) | shapely.box(4150, 0, 4250, 100)
    far_pair = shapely.box(5000, 0, 5100, 100) | shapely.box(5200, 0, 5300, 100)
    points = np.array(
        [(500, 500), (1020, 500), (1050, 500), (2080, 80), (3100, 90), (4125, 50), (5050, 50), (-900, 9e4)]
    )
    lesions = find_lesions(shapely.union_all([ring, small, large, near_pair, far_pair]), points)
    assert lesions.count_on_slide == 3
    assert lesions.of_point.tolist() == [0, 0, BACKGROUND, ISOLATED_CELLS, 1, 2, ISOLATED_CELLS, BACKGROUND]

    found = findings(np.array([-5.0, -3, 7, 9, 4, 2, 1, 0]), np.arange(8) != 5, lesions)
    assert (found.lesions, found.hits.tolist(), found.false_alarms.tolist()) == (3, [-3, 4], [7, 0])


@pytest.mark.parametrize("seed", range(5))
def test_lesions_equal_the_organisers_steps_on_a_whole_mask(seed):
    rng = np.random.default_rng(seed)
    discs = shapely.buffer(shapely.points(rng.uniform(300, 2000, (40, 2))), rng.uniform(10, 150, 40))
    tumour = shapely.union_all(discs[:30]) - shapely.union_all(discs[30:])
    y, x = (np.mgrid[:300, :300] + 0.5) * 7.776
    distance = ndimage.distance_transform_edt(~shapely.contains_xy(tumour, x, y)) * 7.776
    pieces, count = ndimage.label(ndimage.binary_fill_holes(distance < 37.5), np.ones((3, 3)))
    spreads = [np.linalg.eigvalsh(np.cov(x[pieces == n], y[pieces == n], bias=True))[-1] for n in range(1, count + 1)]
    lesions = 1 + np.flatnonzero(4 * np.sqrt(spreads) >= 275)

    found = find_lesions(tumour, np.column_stack([x.ravel(), y.ravel()]))
    assert np.array_equal(found.of_point == BACKGROUND, pieces.ravel() == 0) and 0 < len(lesions) < count
    assert np.array_equal(found.of_point >= 0, np.isin(pieces.ravel(), lesions)) and found.count_on_slide == len(
        lesions
    )


def test_a_speck_is_no_lesion_and_a_vast_outline_is_refused():
    assert find_lesions(shapely.box(0, 0, 1, 1), np.zeros((1, 2))).count_on_slide == 0
    with pytest.raises(WsimilError, match="more than a glass slide"):
        find_lesions(shapely.box(0, 0, 1e30, 1e30), np.zeros((1, 2)))


def test_froc_by_hand():
    # Four slides and five lesions, so the rates allow 1, 2, 4, 8, 16 and 32 false alarms. Before each hit come
    # 0, 2, 3 (and two more that tie with it) and 9 of them; the fifth lesion is never hit.
    slides = [
        Findings(3, np.array([9.0, 3]), np.array([8.0, 3, 3])),
        Findings(2, np.array([6.0, -4]), np.array([])),
        Findings(0, np.array([]), np.array([7.0, 5, 2, 1, 0, -1, -9])),
        Findings(0, np.array([]), np.array([])),
    ]
    found = froc(slides, np.array([[1, 1, 1, 1], [0, 0, 2, 2]]))
    assert found[0] == pytest.approx(np.mean([1, 2, 2.5, 3, 4, 4]) / 5) and np.isnan(found[1])
    twice = froc([slides[0], *slides[:3]], np.ones((1, 4)))
    assert froc(slides, np.array([[2, 1, 1, 0]])) == pytest.approx(twice)
    assert froc([Findings(1, np.array([]), np.array([]))], np.ones((1, 1))) == 0


@pytest.mark.parametrize("seed", range(10))
def test_detections_equal_the_greedy_loop(seed):
    rng = np.random.default_rng(seed)
    points = np.unique(rng.integers(0, 20, (250, 2)), axis=0) * rng.choice([64.0, 128, 256])
    scores, kept = rng.integers(0, 1 + 30 * seed, len(points)), []
    for point in sorted(range(len(points)), key=lambda n: -scores[n]):
        if all(np.abs(points[point] - points[other]).max() > 187 for other in kept):
            kept.append(point)
    assert detections(scores, neighbours(points)).nonzero()[0].tolist() == sorted(kept)


def test_spearman_equals_scipy():
    first, second = np.random.default_rng(0).integers(0, 9, (2, 50))
    assert spearman(first, first + second) == pytest.approx(spearmanr(first, first + second).statistic)
    assert np.isnan(
        [spearman(np.ones(3), np.arange(3)), spearman(first[:1], second[:1]), spearman(first[:0], first[:0])]
    ).all()
