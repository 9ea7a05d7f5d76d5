"""Slides in the formats that are more than a plain TIFF, written from their public descriptions."""

import struct

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, VLWholeSlideMicroscopyImageStorage, generate_uid

from tests.builders import jpeg, stored_tiles


def shrunk(image, factor):
    return cv2.resize(image, (image.shape[1] // factor, image.shape[0] // factor), interpolation=cv2.INTER_AREA)


def write_philips(path, image, mpp=0.5, downsamples=(1, 2, 4), tile=256):
    """Every level is padded to whole tiles, and tiles of bare glass are left out."""

    def attribute(name, content):
        return f'<Attribute Name="{name}">{content}</Attribute>'

    def spacing(downsample):
        return attribute("DICOM_PIXEL_SPACING", f'"{mpp * downsample / 1000}" "{mpp * downsample / 1000}"')

    levels = "".join(f'<DataObject ObjectType="PixelDataRepresentation">{spacing(d)}</DataObject>' for d in downsamples)
    scanned = attribute("PIM_DP_IMAGE_TYPE", "WSI") + spacing(1)
    scanned += attribute("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", f"<Array>{levels}</Array>")
    images = attribute("PIM_DP_SCANNED_IMAGES", f"<Array><DataObject>{scanned}</DataObject></Array>")
    description = f'<DataObject ObjectType="DPUfsImport">{images}</DataObject>'
    with tifffile.TiffWriter(path) as tiff:
        for downsample in downsamples:
            level = shrunk(image, downsample)
            level = np.pad(level, ((0, -level.shape[0] % tile), (0, -level.shape[1] % tile), (0, 0)), "edge")
            tiles = (jpeg(part) if part.min() < 230 else b"" for part in stored_tiles(level, tile))
            tiff.write(
                tiles,
                **{"shape": level.shape, "dtype": "uint8", "tile": (tile, tile), "subfiletype": int(downsample > 1)},
                **{"compression": "jpeg", "photometric": "ycbcr", "subsampling": (2, 2), "metadata": None},
                **{"software": "Philips DP v1.0", "description": description if downsample == 1 else None},
            )
    return path


def write_jpeg_2000(path, image, mpp=0.5, ycbcr=True, tile=256):
    """Aperio's two codes: 33003 holds YCbCr, and 33005 RGB."""
    stored = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]] if ycbcr else image
    tiles = (
        imagecodecs.jpeg2k_encode(np.ascontiguousarray(part), codecformat="j2k", mct=False, reversible=True)
        for part in stored_tiles(stored, tile)
    )
    layout = {"shape": image.shape, "dtype": "uint8", "tile": (tile, tile), "photometric": "rgb", "metadata": None}
    description = f"Aperio Image Library\ntest|MPP = {mpp}"
    tifffile.imwrite(path, tiles, compression=33003 if ycbcr else 33005, description=description, **layout)
    return path


def write_ome(path, image, mpp=0.5, layout="interleaved", compression="zlib"):
    """The pyramid is in SubIFDs, and the pixel size only in the XML. Colours may be planes, or channels."""
    axes = {"interleaved": "YXS", "planar": "SYX", "channels": "CYX"}[layout]
    options = {"tile": (256, 256), "compression": compression, "photometric": "rgb" if "S" in axes else "minisblack"}
    if layout == "planar":
        options["planarconfig"] = "separate"
    sizes = {f"PhysicalSize{axis}": mpp * 1000 for axis in "XY"} | {f"PhysicalSize{axis}Unit": "nm" for axis in "XY"}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for downsample, own in ((1, {"subifds": 1, "metadata": {"axes": axes, **sizes}}), (2, {"subfiletype": 1})):
            level = shrunk(image, downsample)
            tiff.write(level if layout == "interleaved" else np.moveaxis(level, -1, 0), **options, **own)
    return path


def write_mrxs(path, image, mpp=0.5, tile=256):
    """Only camera images with tissue are stored, so the rest of the canvas is transparent."""
    folder, identity = path.with_suffix(""), "0123456789abcdef"
    folder.mkdir(parents=True)
    path.write_bytes(jpeg(shrunk(image, 16)))
    data, records = b"", b""
    for index, part in enumerate(stored_tiles(image, tile)):
        if part.min() < 230:
            records += struct.pack("<4i", index, len(data), len(jpeg(part)), 0)
            data += jpeg(part)
    (folder / "Data0000.dat").write_bytes(data)
    head = f"01.02{identity}".encode()
    # Two roots, then a chain of pointers to the one page of the one level.
    chain = struct.pack("<7i", len(head) + 8, 0, len(head) + 12, 0, len(head) + 20, len(records) // 16, 0)
    (folder / "Index.dat").write_bytes(head + chain + records)
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_ID={identity}\nIMAGENUMBER_X={image.shape[1] // tile}\n"
        f"IMAGENUMBER_Y={image.shape[0] // tile}\nOBJECTIVE_MAGNIFICATION=20\n"
        "[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=1\nINDEXFILE=Index.dat\nHIER_0_NAME=Slide zoom level\n"
        "HIER_0_COUNT=1\nHIER_0_VAL_0_SECTION=LEVEL\nNONHIER_0_NAME=Other\nNONHIER_0_COUNT=1\nNONHIER_0_VAL_0=Other\n"
        "[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        f"[LEVEL]\nIMAGE_CONCAT_FACTOR=0\nOVERLAP_X=0\nOVERLAP_Y=0\nMICROMETER_PER_PIXEL_X={mpp}\n"
        f"MICROMETER_PER_PIXEL_Y={mpp}\nIMAGE_FILL_COLOR_BGR=16777215\nDIGITIZER_WIDTH={tile}\n"
        f"DIGITIZER_HEIGHT={tile}\nIMAGE_FORMAT=JPEG\n"
    )
    return path


def write_dicom(folder, image, mpp=0.5, prefix="level", tile=256):
    """A file per level. The finest comes last by name."""
    folder.mkdir(parents=True, exist_ok=True)
    series = generate_uid()
    for number, downsample in enumerate((4, 1)):
        level, file = shrunk(image, downsample), Dataset()
        frames = [jpeg(part) for part in stored_tiles(level, tile)]
        measures, shared = Dataset(), Dataset()
        measures.PixelSpacing = [mpp * downsample / 1000] * 2
        shared.PixelMeasuresSequence = [measures]
        file.update(
            {"SOPClassUID": VLWholeSlideMicroscopyImageStorage, "SOPInstanceUID": generate_uid()}
            | {"SeriesInstanceUID": series, "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]}
            | {"Rows": tile, "Columns": tile, "NumberOfFrames": len(frames), "DimensionOrganizationType": "TILED_FULL"}
            | {"TotalPixelMatrixRows": level.shape[0], "TotalPixelMatrixColumns": level.shape[1]}
            | {"SamplesPerPixel": 3, "PhotometricInterpretation": "YBR_FULL_422", "PlanarConfiguration": 0}
            | {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0}
            | {"TotalPixelMatrixFocalPlanes": 1, "SharedFunctionalGroupsSequence": [shared]}
        )
        file.PixelData, file.file_meta = encapsulate(frames), FileMetaDataset()
        file.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
        pydicom.dcmwrite(folder / f"{prefix}_{number}.dcm", file, enforce_file_format=True)
    return folder / f"{prefix}_0.dcm"


def damage_tiles(path, numbers, page=0):
    with tifffile.TiffFile(path) as tiff:
        places = [(tiff.pages[page].dataoffsets[n], tiff.pages[page].databytecounts[n]) for n in numbers]
    with path.open("r+b") as file:
        for offset, length in places:
            file.seek(offset)
            file.write(bytes(length))
