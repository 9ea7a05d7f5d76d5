"""The encoders that wsimil knows by name. A new one is a row of `ENCODERS`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wsimil.errors import require
from wsimil.names import name_key

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """The whole tile is resized to `side`, so that its features cover the tissue that its coordinates name."""

    side: int = 224
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    # Only for an encoder whose features were measured to keep a cosine of 0.999. A ViT-L's did not.
    half_size_decoding: bool = False
    margin: int = 0  # then cut from each edge; only where the encoder's authors do so


@dataclass(frozen=True)
class EncoderSpec:
    """What is None comes from timm's own record of the architecture."""

    name: str
    architecture: str
    hub: str | None = None  # repository[@revision]
    preprocessing: Preprocessing | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()  # layers after the one whose output is pooled
    gated: bool = False
    library: str = "timm"
    pooling: str = "own"  # or class+mean: the class token, joined with the mean of the image's tokens


_LAYER_SCALE = {"init_values": 1e-5}
_SWIGLU = {"mlp_layer": "SwiGLUPacked", "act_layer": "silu"}
_H_OPTIMUS = Preprocessing(mean=(0.707223, 0.578729, 0.703617), std=(0.211883, 0.230117, 0.177517))
_LUNIT = Preprocessing(224, "bicubic", (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464))


def _kaiko(name: str, architecture: str, **arguments: Any) -> EncoderSpec:
    hub = f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms"
    return EncoderSpec(name, architecture, hub, Preprocessing(mean=(0.5,) * 3, std=(0.5,) * 3), arguments)


ENCODERS = {
    spec.name: spec
    for spec in (
        EncoderSpec(
            "resnet50",
            "resnet50",
            "timm/resnet50.tv_in1k@78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
            Preprocessing(half_size_decoding=True),
            left_out=("layer4",),
        ),
        EncoderSpec(
            "uni",
            "vit_large_patch16_224",
            "MahmoodLab/UNI",
            Preprocessing(),
            _LAYER_SCALE | {"dynamic_img_size": True},
            gated=True,
        ),
        EncoderSpec(
            "uni2-h",
            "vit_giant_patch14_224",
            "MahmoodLab/UNI2-h",
            Preprocessing(),
            {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 5.33334, "reg_tokens": 8}
            | {"no_embed_class": True, **_LAYER_SCALE, **_SWIGLU},
            gated=True,
        ),
        EncoderSpec(
            "virchow2",
            "vit_huge_patch14_224",
            "paige-ai/Virchow2",
            Preprocessing(interpolation="bicubic"),
            {"reg_tokens": 4, "mlp_ratio": 5.3375, "global_pool": "", **_LAYER_SCALE, **_SWIGLU},
            gated=True,
            pooling="class+mean",
        ),
        EncoderSpec(
            "gigapath",
            "vit_giant_patch14_dinov2",
            "prov-gigapath/prov-gigapath",
            Preprocessing(256, "bicubic", margin=16),
            {"img_size": 224, "patch_size": 16},
            gated=True,
        ),
        EncoderSpec(
            "h-optimus-0",
            "vit_giant_patch14_reg4_dinov2",
            "bioptimus/H-optimus-0",
            _H_OPTIMUS,
            {"img_size": 224, "global_pool": "token"},
            gated=True,
        ),
        _kaiko("kaiko", "vit_base_patch16_224"),
        _kaiko("kaiko-vitb8", "vit_base_patch8_224"),
        _kaiko("kaiko-vits16", "vit_small_patch16_224"),
        _kaiko("kaiko-vits8", "vit_small_patch8_224"),
        _kaiko("kaiko-vitl14", "vit_large_patch14_reg4_dinov2", img_size=518, dynamic_img_size=True),
        EncoderSpec("lunit", "vit_small_patch8_224", "1aurent/vit_small_patch8_224.lunit_dino", _LUNIT),
        EncoderSpec("shufflenet_v2", "shufflenet_v2_x1_0", None, Preprocessing(), {}, ("fc",), library="torchvision"),
    )
}


def encoder_spec(name: str) -> EncoderSpec:
    for known, spec in ENCODERS.items():
        if name_key(known) == name_key(name):  # UNI2_h is uni2-h
            return spec
    require(
        name.startswith("timm:"),
        f"--encoder {name} is not known. Choose from: {', '.join(ENCODERS)}, timm:NAME. "
        "For another, extract with CLAM, TRIDENT or STAMP and run `wsimil import`.",
    )
    architecture = name.removeprefix("timm:")
    hub = architecture.removeprefix("hf-hub:").removeprefix("hf_hub:")
    return EncoderSpec(name, f"hf-hub:{hub}", hub) if "/" in hub and ":" not in hub else EncoderSpec(name, architecture)


def cached_file(hub: str | None, names: tuple[str, ...] = ("model.safetensors", "pytorch_model.bin")) -> Path | None:
    """A repository's weights, or another file, if downloaded before. The hub's client would go online to ask again."""
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = (hub or "").partition("@")
    found = (try_to_load_from_cache(repository, name, revision=revision or None) for name in names if hub)
    return next((Path(path) for path in found if isinstance(path, str)), None)
