"""From a slide file to tissue, a tile grid and pixels."""
