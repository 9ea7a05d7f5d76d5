import os
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.layers import SwiGLUPacked
from timm.models.vision_transformer import VisionTransformer
from torchvision import transforms as v1

import wsimil
from tests.builders import SCANNERS, attributes, plain_tiles, read_h5, run_cli, tissue_image, write_slide
from tests.reference import cosines, plain_inputs, plain_resnet50
from wsimil import WsimilError
from wsimil.features.encoders import ENCODERS, encoder_spec
from wsimil.features.engine import Engine
from wsimil.features.loading import _architecture, load_encoder
from wsimil.features.optimise import optimised
from wsimil.features.options import EngineOptions
from wsimil.features.preprocess import _mean

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def slide(here):
    path = write_slide(here / "slides/a.tif", tissue_image((768, 256)))
    wsimil.tile()
    return path


@pytest.mark.parametrize("device", DEVICES)
def test_resnet50_equals_the_plain_recipe_on_every_scanner(here, device):
    for name, scanner in SCANNERS.items():
        side = 512 if name.endswith("40") else 256
        image = tissue_image((3 * side + 101, 2 * side + 51), (side * 3 // 4, side // 2, 3 * side, 2 * side))
        write_slide(here / f"slides/{name}.tif", image, **scanner)
    wsimil.tile()
    wsimil.extract(device=device)
    for name in SCANNERS:
        path = here / f"work/features/resnet50/{name}.h5"
        assert attributes(path)["reader"] == ("direct-1/2" if name == "aperio40" else "direct")
        assert cosines(read_h5(path, "features"), plain_resnet50(here / f"slides/{name}.tif", path)).min() >= 0.999


def test_reference_pixels_in_fp32_give_timms_numbers(here, slide):
    wsimil.extract(reader="openslide", precision="fp32", device="cpu")
    path = here / "work/features/resnet50/a.h5"
    assert attributes(path)["reader"] == "openslide"
    assert np.allclose(read_h5(path, "features"), plain_resnet50(slide, path), atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_uni_from_a_file_equals_timm(here, slide, device):
    torch.manual_seed(0)
    model = timm.create_model("vit_large_patch16_224", init_values=1e-5, num_classes=0, dynamic_img_size=True).eval()
    for name, values in model.named_parameters():
        if name.endswith("gamma"):
            values.data.uniform_(0.2, 1)  # at 1e-5 the blocks would do nothing, and any tile would pass
    torch.save(model.state_dict(), here / "uni.bin")
    path = here / "work/features/uni/a.h5"
    with torch.no_grad():
        expected = model(plain_inputs(slide, here / "work/tiles/a.h5")).numpy()

    wsimil.extract(encoder="uni", weights="uni.bin", precision="fp32", reader="openslide", device=device)
    tolerance = 1e-4 if device == "cpu" else 1e-2  # cuDNN's float32 convolutions use TF32
    assert np.abs(read_h5(path, "features") - expected).max() < tolerance < np.abs(expected[0] - expected[1]).max()
    wsimil.extract(encoder="uni", weights="uni.bin", device=device, overwrite=True)
    assert cosines(read_h5(path, "features"), expected).min() >= 0.995
    (here / "uni.bin").unlink()


SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU, "init_values": 1e-5}
IMAGENET, HALF = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), ((0.5,) * 3, (0.5,) * 3)
# As their authors give them: architecture, arguments, resize, filter, normalisation, width, millions of weights.
PUBLISHED = {
    "uni2-h": (
        "vit_giant_patch14_224",
        {
            "num_heads": 24,
            "embed_dim": 1536,
            "mlp_ratio": 2.66667 * 2,
            "no_embed_class": True,
            "reg_tokens": 8,
            **SWIGLU,
        },
        *(224, "bilinear", IMAGENET, 1536, 681),
    ),
    "virchow2": (
        "vit_huge_patch14_224",
        {"reg_tokens": 4, "mlp_ratio": 5.3375, "global_pool": "", **SWIGLU},
        *(224, "bicubic", IMAGENET, 2560, 632),
    ),
    "gigapath": (
        "vit_giant_patch14_dinov2",
        {"img_size": 224, "patch_size": 16, "embed_dim": 1536, "num_heads": 24, "mlp_ratio": 5.33334},
        *(256, "bicubic", IMAGENET, 1536, 1135),
    ),
    "h-optimus-0": (
        "vit_giant_patch14_reg4_dinov2",
        {"img_size": 224, "init_values": 1e-5, "global_pool": "token"},
        *(224, "bilinear", ((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)), 1536, 1135),
    ),
    "kaiko": ("vit_base_patch16_224", {}, 224, "bilinear", HALF, 768, 86),
    "kaiko-vitb8": ("vit_base_patch8_224", {}, 224, "bilinear", HALF, 768, 86),
    "kaiko-vits16": ("vit_small_patch16_224", {}, 224, "bilinear", HALF, 384, 22),
    "kaiko-vits8": ("vit_small_patch8_224", {}, 224, "bilinear", HALF, 384, 22),
    "kaiko-vitl14": ("vit_large_patch14_reg4_dinov2", {"dynamic_img_size": True}, 224, "bilinear", HALF, 1024, 304),
    "lunit": (
        "vit_small_patch8_224",
        {},
        *(224, "bicubic", ((0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)), 384, 22),
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_pathology_encoder_is_its_published_recipe(here, slide, monkeypatch, name):
    """Its size is checked at full depth, and its numbers at a depth of one block."""
    architecture, arguments, side, interpolation, normalisation, width, millions = PUBLISHED[name]
    spec = ENCODERS[name]
    assert sum(weights.numel() for weights in _architecture(spec).parameters()) / 1e6 == pytest.approx(millions, abs=1)

    monkeypatch.setitem(ENCODERS, name, replace(spec, arguments=spec.arguments | {"depth": 1}))
    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=0, depth=1, **arguments).eval()
    for key, values in model.named_parameters():
        if key.endswith(("gamma", "token")):
            values.data.uniform_(0.2, 1)
    torch.save(model.state_dict(), here / "weights.bin")
    steps = [v1.Resize(side, v1.InterpolationMode(interpolation)), v1.CenterCrop(224), v1.ToTensor()]
    transform = v1.Compose([*steps, v1.Normalize(*normalisation)])
    with torch.no_grad():
        output = model(torch.stack(list(map(transform, plain_tiles(slide, here / "work/tiles/a.h5")))))
    expected = (torch.cat([output[:, 0], output[:, 5:].mean(1)], 1) if name == "virchow2" else output).numpy()

    path, options = here / f"work/features/{name}/a.h5", {"encoder": name.upper(), "weights": "weights.bin"}
    wsimil.extract(**options, precision="fp32", reader="openslide", device="cpu")
    assert expected.shape == (3, width)
    assert np.abs(read_h5(path, "features") - expected).max() < 1e-4 < np.abs(expected[0] - expected[1]).max()
    wsimil.extract(**options, overwrite=True)
    assert cosines(read_h5(path, "features"), expected).min() >= 0.995
    (here / "weights.bin").unlink()


def test_the_uint8_mean_equals_rounding_for_every_pair():
    a, b = torch.cartesian_prod(torch.arange(256), torch.arange(256)).T
    assert torch.equal(_mean(a.byte(), b.byte()), ((a + b) / 2).round().byte())


def test_half_size_is_only_for_encoders_known_to_bear_it(here):
    write_slide(here / "slides/a.svs", tissue_image((1024, 512)), **SCANNERS["aperio40"])
    wsimil.tile()
    wsimil.extract(encoder="timm:resnet18.a1_in1k")
    assert attributes(here / "work/features/timm-resnet18.a1_in1k/a.h5")["reader"] == "direct"


def test_any_timm_model_gets_its_own_preprocessing(here, slide):
    wsimil.extract(encoder="timm:resnet18.a1_in1k", precision="fp32", device="cpu")
    path = here / "work/features/timm-resnet18.a1_in1k/a.h5"
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    with torch.no_grad():
        expected = model(plain_inputs(slide, path, interpolation="bicubic")).numpy()
    assert np.allclose(read_h5(path, "features"), expected, atol=1e-2)


@pytest.mark.parametrize("name", ["test_resnet", "seresnet18", "ghostnet_050", "test_efficientnet", "test_vit"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
def test_optimising_does_not_change_what_a_model_computes(name, dtype, tolerance):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0).eval().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                values.uniform_(0.4, 1)
    images = torch.randn(3, 3, 160, 160).contiguous(memory_format=torch.channels_last)
    expected = model(images)
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype != torch.float32):
        found = optimised(model, CPU, dtype, batch_size=4)(images)
    assert (found - expected).norm() / expected.norm() < tolerance


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.03)])
@pytest.mark.usefixtures("through_onednn")
@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"global_pool": "avg"},
        {"qk_norm": True},
        {"reg_tokens": 2},
        {"mlp_layer": SwiGLUPacked, "act_layer": "silu"},
    ],
    ids=lambda variant: "-".join(variant) or "plain",
)
def test_a_rewritten_transformer_computes_the_same(variant, dtype, tolerance):
    torch.manual_seed(0)
    model = VisionTransformer(64, 16, num_classes=0, embed_dim=64, depth=3, num_heads=2, init_values=1, **variant)
    for values in model.eval().requires_grad_(False).parameters():
        values.add_(0.1 * torch.randn_like(values))  # so that no bias is zero, and no scale is one
    images = torch.randn(3, 3, 64, 64).contiguous(memory_format=torch.channels_last)
    expected = model(images)
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype != torch.float32):
        found = optimised(model, CPU, dtype, batch_size=4)(images)
    assert (found - expected).norm() / expected.norm() < tolerance


def test_gated_weights_say_how_to_get_them(here, slide):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(here / "empty")}
    result = run_cli("extract", "--encoder", "uni", env=offline)
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert all(hint in result.stderr for hint in ("huggingface.co/MahmoodLab/UNI", "hf auth login", "--weights"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("bn1.weight"), "lacks bn1.weight"),
        (lambda state: state.update(extra=torch.zeros(1)), "unknown extra"),
        (lambda state: state.update({"bn1.bias": torch.zeros(1)}), "another shape for bn1.bias"),
    ],
)
def test_weights_load_strictly(tmp_path, tiny_encoder, change, message):
    state = torch.load(tiny_encoder["weights"])
    change(state)
    torch.save(state, tmp_path / "w.pt")
    with pytest.raises(WsimilError, match=message):
        load_encoder(encoder_spec(tiny_encoder["encoder"]), tmp_path / "w.pt")


def test_a_weights_file_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"x": MakesAFolder()}, tmp_path / "w.pt")
    with pytest.raises(WsimilError, match="not a file of plain weights"):
        load_encoder(encoder_spec("resnet50"), tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


def test_the_hash_is_of_the_weights_not_of_their_file(tmp_path, tiny_encoder):
    save_file(torch.load(tiny_encoder["weights"]), tmp_path / "w.safetensors")
    spec = encoder_spec(tiny_encoder["encoder"])
    hashes = {load_encoder(spec, path).weights_hash for path in (tiny_encoder["weights"], tmp_path / "w.safetensors")}
    assert len(hashes) == 1


def test_a_batch_that_overflows_is_redone_in_fp32(tiny_encoder):
    spec = encoder_spec(tiny_encoder["encoder"])
    half, full = (
        Engine(load_encoder(spec, tiny_encoder["weights"]), EngineOptions("cpu", p)) for p in ("bf16", "fp32")
    )
    half._model.register_forward_hook(lambda module, inputs, output: output / 0)
    tiles = torch.from_numpy(tissue_image((256, 256))[None])
    assert np.allclose(half.encode(tiles, 1), full.encode(tiles, 1), rtol=1e-4, atol=1e-6)
