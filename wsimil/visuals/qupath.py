"""Tile scores as GeoJSON for QuPath, which counts from the corner of the scanned area."""

import json

from wsimil.visuals.colours import BARE_TILE, over
from wsimil.visuals.scored import ScoredSlide


def tile_features(scored: ScoredSlide) -> str:
    """Each tile has its colour, and its score as a measurement."""
    colours = [json.dumps(colour) for colour in over(BARE_TILE, scored.scale.palette).tolist()]
    name, side = json.dumps(scored.title), scored.side
    corners = (scored.coords - scored.slide.bounds_corner).tolist()
    # Written as text: dicts for 11,000 tiles would take as long to encode as the picture takes to draw.
    features = (
        f'{{"type":"Feature","geometry":{{"type":"Polygon","coordinates":'
        f"[[[{x},{y}],[{x + side},{y}],[{x + side},{y + side}],[{x},{y + side}],[{x},{y}]]]}},"
        f'"properties":{{"objectType":"tile","color":{colours[shade]},"measurements":{{{name}:{value:.6g}}}}}}}'
        for (x, y), value, shade in zip(
            corners, scored.values.tolist(), scored.scale.shades(scored.values).tolist(), strict=True
        )
    )
    return '{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n"
