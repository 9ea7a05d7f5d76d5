"""The encoders that wsimil knows by name. A new one is a row of `ENCODERS`."""

from dataclasses import dataclass, field
from typing import Any

from wsimil.errors import require

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """The whole tile is resized, never cropped, so that its features cover the tissue that its coordinates name."""

    side: int = 224
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    # Only for an encoder whose features were measured to keep a cosine of 0.999. A ViT-L's did not.
    half_size_decoding: bool = False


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
            {"init_values": 1e-5, "dynamic_img_size": True},
            gated=True,
        ),
        EncoderSpec("shufflenet_v2", "shufflenet_v2_x1_0", None, Preprocessing(), {}, ("fc",), library="torchvision"),
    )
}


def encoder_spec(name: str) -> EncoderSpec:
    if name.lower() in ENCODERS:
        return ENCODERS[name.lower()]
    require(name.startswith("timm:"), f"--encoder {name} is not known. Choose from: {', '.join(ENCODERS)}, timm:NAME.")
    architecture = name.removeprefix("timm:")
    is_repository = "/" in architecture and ":" not in architecture
    return EncoderSpec(name, f"hf-hub:{architecture}" if is_repository else architecture)
