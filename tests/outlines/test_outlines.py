import numpy as np
import pytest

from tests.builders import read_tumour, rectangle, write_asap
from wsimil import WsimilError

BIG, SMALL = rectangle(0, 0, 10, 10), rectangle(2, 2, 4, 4)


@pytest.mark.parametrize(
    ("outlines", "area"),
    [
        ([("_0", BIG), ("_1", rectangle(5, 0, 20, 10))], 200),
        ([("_2", SMALL), ("Tumor", BIG), ("metastases", SMALL)], 96),  # exclusions are cut out last
        ([("None", BIG)], 100),
        ([("None", BIG), ("metastasis", SMALL)], 4),
        ([("Tumor", [(0, 0), (10, 10), (10, 0), (0, 10)])], 50),  # both lobes of a bow tie
        ([("Tumor", BIG + BIG)], 100),  # traced twice
        ([("Tumor", BIG), ("other", [(0, 0), (5, 5)])], 100),
        ([("Tumor", [(0, 0), (1, 1), (2, 2)])], 0),
        ([("Tumor", [("0,5", 0), ("2,5", 0), ("2,5", 3)])], 3),
        ([], 0),
    ],
)
def test_tumour_area_by_hand(tmp_path, outlines, area):
    assert read_tumour(write_asap(tmp_path / "a.xml", outlines, "Spline"), {}).area == pytest.approx(area)


@pytest.mark.parametrize("seed", range(5))
def test_vertices_go_by_their_order_not_their_place(tmp_path, seed):
    angles = np.arange(12) * np.pi / 6
    path = write_asap(tmp_path / "a.xml", [("Tumor", zip(np.cos(angles), np.sin(angles), strict=True))])
    first, *middle, last = path.read_text().split("\n")
    path.write_text("".join([first, *np.random.default_rng(seed).permutation(middle), last]))
    assert read_tumour(path, {}).area == pytest.approx(3)  # a regular 12-gon


def test_a_set_of_points_is_no_outline(tmp_path, caplog):
    assert read_tumour(write_asap(tmp_path / "a.xml", [("Tumor", BIG)], "PointSet"), {}).is_empty
    assert "1 annotation skipped" in caplog.text


def test_an_unknown_group_needs_a_role(tmp_path):
    path = write_asap(tmp_path / "a.xml", [("Tumor", BIG), ("Stroma", SMALL)])
    with pytest.raises(WsimilError, match="--group 'stroma=tumor'"):
        read_tumour(path, {})
    assert [read_tumour(path, {"Stroma": role}).area for role in ("exclude", "ignore")] == [96, 100]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:80], "not well-formed"),
        (lambda text: '<!DOCTYPE a [<!ENTITY b "c">]>' + text, "entities"),
        (lambda text: text.replace("ASAP_Annotations", "Regions"), "neither ASAP"),
        (lambda text: text.replace('X="10"', 'X="nan"'), "without fit numbers"),
        (lambda text: text.replace('X="10"', ""), "without fit numbers"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, change, message):
    path = write_asap(tmp_path / "a.xml", [("Tumor", BIG)])
    path.write_text(change(path.read_text()))
    with pytest.raises(WsimilError, match=rf"a\.xml.* {message}"):
        read_tumour(path, {})
