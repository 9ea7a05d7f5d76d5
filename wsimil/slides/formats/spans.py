"""Which stored tiles lie under a square."""


def spans(start: int, length: int, tile: int, limit: int) -> list[tuple[int, slice, slice]]:
    """Cut an interval at the tile borders of one axis: each tile's number, its part, and the interval's part."""
    parts = []
    low, stop = max(start, 0), min(start + length, limit)
    while low < stop:
        number, inset = divmod(low, tile)
        taken = min(tile - inset, stop - low)
        parts.append((number, slice(inset, inset + taken), slice(low - start, low - start + taken)))
        low += taken
    return parts
