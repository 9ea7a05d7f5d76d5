"""The GPU path. What can be, is tested on the CPU as well."""

import numpy as np
import pytest
import torch

import wsimil
from tests.builders import SCANNERS, add_slides, attributes, plain_tiles, read_h5, tissue_image, write_slide
from tests.reference import cosines
from wsimil import WsimilError
from wsimil.devices import needing_memory
from wsimil.features.fixed_batch import FixedBatch
from wsimil.features.gpu import largest_batch
from wsimil.features.nvjpeg import DeviceReader
from wsimil.slides.reader import fastest_reader
from wsimil.slides.slide import Slide

devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.mark.parametrize(("megabytes", "free_gb", "size"), [(10, 80, 256), (100, 8, 32), (100, 6.3, 16), (900, 1, 1)])
def test_a_batch_takes_at_most_half_of_what_is_free(megabytes, free_gb, size):
    assert largest_batch(megabytes * 1e6, int(free_gb * 1e9)) == size


@torch.no_grad()
def test_a_fixed_batch_serves_shorter_ones():
    layer = torch.nn.Linear(3, 2)
    fixed = FixedBatch(layer, torch.zeros(4, 3), compiled=False)
    batches = [torch.randn(count, 3) for count in (4, 1, 3)]
    for found, batch in zip([fixed(batch) for batch in batches], batches, strict=True):
        torch.testing.assert_close(found, layer(batch))


@devices
@pytest.mark.parametrize("scanner", ["aperio20", "aperio40", "aperio20-rgb"])
def test_tiles_decoded_on_the_device_are_openslides(here, scanner, device):
    path = write_slide(here / "slides/a.tif", tissue_image((1536, 1024)), **SCANNERS[scanner])
    wsimil.tile()
    coords, side = read_h5("work/tiles/a.h5", "coords"), int(attributes("work/tiles/a.h5", "coords")["patch_size"])
    with Slide(path) as slide:
        reader = DeviceReader(fastest_reader(slide, 0, coords, side), torch.device(device))
        found = reader.read(1, len(coords) - 1).cpu().numpy()
    expected = np.array(list(plain_tiles(path, here / "work/tiles/a.h5")), int)
    if (scanner, device) == ("aperio20-rgb", "cuda"):  # nvJPEG takes every stream for YCbCr
        assert not reader.agrees_with(torch.tensor(expected[:2]))
        return
    assert np.abs(found - expected[1:]).mean() < 2
    assert reader.agrees_with(torch.tensor(expected[:2])) and not reader.agrees_with(torch.tensor(expected[1:3]))


def test_black_padding_is_left_to_the_host(here):
    image = tissue_image((512, 256))
    image[:, 480:] = 0
    with Slide(write_slide(here / "a.tif", image)) as slide:
        reader = DeviceReader(fastest_reader(slide, 0, np.array([[0, 0], [256, 0]]), 256), torch.device("cpu"))
        assert reader.read(0, 1) is not None and reader.read(1, 1) is None


def test_a_cpu_out_of_memory_says_so():
    with pytest.raises(WsimilError, match="cpu is out of memory"), needing_memory(torch.device("cpu")):
        torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.gpu
@pytest.mark.parametrize("option", [{}, {"compile": True}, {"cuda_graphs": True}, {"reader": "nvjpeg"}], ids=str)
def test_each_option_gives_the_features_of_the_cpu(here, tiny_encoder, option):
    add_slides(here, 2)
    wsimil.tile(), wsimil.extract(**tiny_encoder, device="cpu", precision="fp32")
    path = here / "work/features/timm-test_resnet/1.h5"
    expected = read_h5(path, "features")
    report = wsimil.extract(**tiny_encoder, device="cuda:0", batch_size=8, overwrite=True, **option)
    assert report.done == ["0", "1"] and 0 <= report.waiting <= 1
    assert cosines(read_h5(path, "features"), expected).min() >= 0.999
    assert attributes(path)["reader"] == ("direct-nvjpeg" if "reader" in option else "direct")
