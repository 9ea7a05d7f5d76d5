"""A process that decodes one slide at a time for its parent, and ends when its parent does.

Decoders are C code that meets files of every make. Here, one that crashes or hangs takes nothing else with it.
"""

from pathlib import Path

from PIL import Image

from wsimil.errors import portable
from wsimil.names import IMAGE_EXTENSIONS
from wsimil.slides.formats.contract import BACKGROUND, SlideFacts, SlideFile
from wsimil.slides.formats.openslide_file import OpenSlideFile, library_version, vendor_of
from wsimil.slides.formats.plain_image import PlainImage
from wsimil.workers.pipes import messages, pipes_to_parent, send


class _Server:
    """The parent calls these methods by name."""

    _file: SlideFile

    def version(self) -> str:
        return library_version()

    def open(self, path: Path, needs_tifffile: bool) -> SlideFacts:
        if path.name.lower().endswith(IMAGE_EXTENSIONS):
            self._file = PlainImage(path)
        elif needs_tifffile and vendor_of(path) in (None, "generic-tiff", "aperio"):
            from wsimil.slides.formats.tiff_file import TiffFile  # with numpy, which doubles the time to start

            self._file = TiffFile(path)
        else:
            self._file = OpenSlideFile(path)
        return self._file.facts

    def read(self, corner: tuple[int, int], level: int, side: int, new_side: int, filter_name: str) -> bytes:
        region = self._file.read(corner, level, side)
        if region.mode == "RGBA":
            region, see_through = Image.new("RGB", region.size, (BACKGROUND,) * 3), region
            region.paste(see_through, mask=see_through)
        return region.resize((new_side, new_side), Image.Resampling[filter_name.upper()]).tobytes()

    def close(self) -> None:
        vars(self).clear()


def serve() -> None:
    (requests, replies), server = pipes_to_parent(), _Server()
    for method, arguments in messages(requests):
        try:
            reply = getattr(server, method)(*arguments)
        except Exception as error:  # raised again in the parent
            reply = portable(error)
        send(replies, reply)


if __name__ == "__main__":
    serve()
