"""Extraction as one would first write it, with OpenSlide, PIL and timm. Arguments: ENCODER WORK OUT [WEIGHTS]."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import h5py
import openslide
import timm
import torch
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor

SIDE = 224
_BATCH = 4  # the fastest on a CPU


def plain_tiles(tile_file: Path) -> Iterator[Image.Image]:
    with h5py.File(tile_file) as file:
        path, coords, about = file.attrs["slide_path"], file["coords"][:], dict(file["coords"].attrs)
    with openslide.OpenSlide(path) as slide:
        for corner in coords.tolist():
            region = slide.read_region(corner, int(about["patch_level"]), (int(about["patch_size"]),) * 2)
            yield region.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)


@torch.inference_mode()
def main(encoder: str, work: str, out: str, weights: str = "") -> None:
    if encoder == "uni":
        model = timm.create_model("vit_large_patch16_224", init_values=1e-5, num_classes=0).eval()
        model.load_state_dict(torch.load(weights))
    else:
        model = timm.create_model("resnet50.tv_in1k", pretrained=True, features_only=True, out_indices=(3,)).eval()
    Path(out).mkdir()
    for path in Path(work, "tiles").glob("*.h5"):
        tiles, features = plain_tiles(path), []
        while batch := [to_tensor(tile) for tile in islice(tiles, _BATCH)]:
            found = model(normalize(torch.stack(batch), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
            features += (found if encoder == "uni" else found[0].mean((2, 3))).tolist()
        with h5py.File(Path(out, path.name), "w") as file:
            file["features"] = torch.tensor(features).numpy()


if __name__ == "__main__":
    main(*sys.argv[1:])
