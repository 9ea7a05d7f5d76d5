"""The largest inputs that wsimil takes. Each is checked before the work that it would make too large."""

SLIDE_SIDE = 500_000
STORED_TILE_SIDE = 8192
PLAIN_IMAGE_PIXELS = 400_000_000  # these have no tiles, and are decoded whole
MASK_PIXELS = 80_000_000
TIFF_PAGES = 1000
GRID_CELLS = 20_000_000
DAMAGED_SHARE = 0.01  # of a slide's tiles
READER_SECONDS = 60.0  # for one answer

TABLE_BYTES = 100_000_000
TABLE_ROWS = 2_000_000
TABLE_CELLS = 10_000_000

ANNOTATION_BYTES = 100_000_000
ANNOTATION_VERTICES = 1_000_000
ANNOTATION_OUTLINES = 200_000
ANNOTATION_DEPTH = 32

BAG_TILES = 2_000_000
FEATURE_WIDTH = 16_384
CLASSES = 1000
HDF5_EXPANSION = 100  # how many times its own size a file may declare
