import json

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


def imagescope(*layers):
    def region(points, **stated):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in points)
        attributes = " ".join(f'{name}="{value}"' for name, value in ({"Type": 0} | stated).items())
        return f"<Region {attributes}><Vertices>{vertices}</Vertices></Region>"

    def layer(name, regions):
        drawn = "".join(region(points, **stated) for points, stated in regions)
        return f'<Annotation Name="{name}"><Regions>{drawn}</Regions></Annotation>'

    return f"<Annotations>{''.join(layer(*each) for each in layers)}</Annotations>"


@pytest.mark.parametrize(
    ("layers", "area"),
    [
        ([("", [(BIG, {}), (SMALL, {"NegativeROA": 1})])], 96),
        ([("Tumor", [(BIG, {"Text": "region 1"})]), ("", [(SMALL, {"NegativeROA": 1})])], 96),
        ([("Tumor", [(BIG, {})]), ("Stroma", [(BIG, {}), (SMALL, {"NegativeROA": 1})])], 100),
        ([("Layer 1", [(BIG, {"Text": "Tumour"}), (SMALL, {"Text": "normal"})])], 96),
        ([("Tumor", [([(0, 0), (20, 10)], {"Type": 2})])], 50 * np.pi),
        ([("Tumor", [([(0, 0), (20, 10)], {"Type": 1}), (BIG, {"Type": 5}), ([(0, 0), (90, 90)], {"Type": 4})])], 200),
    ],
)
def test_imagescope_by_hand(tmp_path, layers, area):
    (tmp_path / "a.xml").write_text(imagescope(*layers))
    assert read_tumour(tmp_path / "a.xml", {"stroma": "ignore"}).area == pytest.approx(area, 1e-3)


def feature(kind, coordinates, group="Tumor", **properties):
    properties = {"objectType": "annotation", **properties} | ({"classification": {"name": group}} if group else {})
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


FAR = rectangle(20, 0, 30, 10)


@pytest.mark.parametrize(
    ("features", "area"),
    [
        ([feature("Polygon", [BIG, SMALL])], 96),
        ([feature("MultiPolygon", [[BIG], [FAR]]), feature("Polygon", [SMALL], "Negative")], 196),
        ([feature("Polygon", [BIG], None), feature("LineString", FAR), feature("Point", [1, 1])], 100),
        ([feature("Polygon", [BIG], None, name="tumor"), feature("Polygon", [FAR], None)], 100),
        ([feature("Polygon", [BIG]), feature("Polygon", [SMALL], "Negative", objectType="cell")], 100),
        ([feature("Polygon", [[(0, 0, 0), (10, 10, 0), (10, 0, 0), (0, 10, 0)]])], 50),
        ([], 0),
    ],
)
def test_qupath_by_hand(tmp_path, features, area):
    for content in (features, {"type": "FeatureCollection", "features": features}):
        (tmp_path / "a.geojson").write_text(json.dumps(content))
        assert read_tumour(tmp_path / "a.geojson").area == pytest.approx(area)


def test_only_qupath_counts_from_the_scanned_area(tmp_path):
    (tmp_path / "a.geojson").write_text(json.dumps(feature("Polygon", [BIG])))
    assert read_tumour(tmp_path / "a.geojson", {}, (100, 200)).bounds == (100, 200, 110, 210)
    assert read_tumour(write_asap(tmp_path / "a.xml", [("Tumor", BIG)]), {}, (100, 200)).bounds == (0, 0, 10, 10)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["a.xml", "a.geojson"])
def test_any_usual_encoding(tmp_path, name, encoding):
    as_xml = '\r\n<?xml version="1.0"?>' + imagescope(("Métastase", [(BIG, {})]))
    text = as_xml if name == "a.xml" else json.dumps(feature("Polygon", [BIG], "Métastase"), ensure_ascii=False)
    (tmp_path / name).write_text(text, encoding)
    assert read_tumour(tmp_path / name, {"métastase": "tumour"}).area == 100


@pytest.mark.parametrize(
    "content",
    [
        '{"a": 1}',
        "[1]",
        '{"type": "Ring", "coordinates": []}',
        "3",
        '[{"type": "Polygon", "coordinates": [[1, 2]]}]',
        "[",
        "",
    ],
)
def test_json_that_holds_no_outlines_is_refused(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(WsimilError, match=r"a\.json"):
        read_tumour(tmp_path / "a.json")
