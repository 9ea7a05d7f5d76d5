"""The plain recipes that the fast paths must equal."""

import numpy as np
import timm
import torch
from torchvision import transforms

from tests.builders import plain_tiles
from wsimil.model_table import MODEL_KINDS
from wsimil.models.registry import build_model
from wsimil.settings import Recipe


def plain_inputs(slide_path, h5_path, side=224, interpolation="bilinear", mean=None, std=None):
    prepare = transforms.Compose(
        [
            transforms.Resize(side, transforms.InterpolationMode(interpolation)),
            transforms.ToTensor(),
            transforms.Normalize(mean or (0.485, 0.456, 0.406), std or (0.229, 0.224, 0.225)),
        ]
    )
    return torch.stack([prepare(tile) for tile in plain_tiles(slide_path, h5_path)])


@torch.no_grad()
def plain_resnet50(slide_path, h5_path):
    model = timm.create_model("resnet50.tv_in1k", pretrained=True, features_only=True, out_indices=(3,)).eval()
    return torch.cat([model(batch)[0].mean((2, 3)) for batch in plain_inputs(slide_path, h5_path).split(4)]).numpy()


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@torch.no_grad()
def curve_by_forward_passes(model, bag, scores, label):
    order = sorted(range(len(bag)), key=lambda tile: (-scores[tile], tile))
    bags = [bag[sorted(order[step * len(bag) // 100 :])] for step in range(100)] + [torch.zeros_like(bag)]
    return np.array([model(rest).logits.softmax(0)[label].item() for rest in bags])


def make_model(features=6, classes=3, **settings):
    """In evaluation mode, with nothing left at zero or one, so that a forgotten bias or statistic shows."""
    torch.manual_seed(0)
    recipe = Recipe.among(settings)
    model = build_model(recipe, features, classes).eval()
    for name, values in model.state_dict().items():
        if values.is_floating_point() and values.std(correction=0) == 0:
            values.add_(0.3 * (torch.rand_like if "running_var" in name else torch.randn_like)(values))
    return model, recipe


def variant_id(settings):
    return "-".join(Recipe.among(settings).words)


EVERY_MODEL = [{"model": name} for name in MODEL_KINDS] + [
    {"model": "addmil", "additive": False},
    *({"model": name, "additive": True} for name in ("abmil", "mean", "transmil")),
]
