"""Models by the name that --model takes."""

from collections.abc import Callable
from functools import partial

from wsimil.model_table import MODEL_KINDS
from wsimil.models.abmil import ABMIL
from wsimil.models.acmil import ACMIL
from wsimil.models.addmil import AddMIL
from wsimil.models.base import MILModel
from wsimil.models.cia import CounterfactualLoss
from wsimil.models.clam import CLAM
from wsimil.models.dsmil import DSMIL
from wsimil.models.heads import AdditiveHead, PredictorHead, SampledAdditiveHead
from wsimil.models.ibmil import IBMIL
from wsimil.models.mhim import MHIM
from wsimil.models.pooling import MaxMIL, MeanMIL
from wsimil.models.transmil import TransMIL
from wsimil.settings import Recipe

MODELS: dict[str, Callable[..., MILModel]] = {
    "abmil": ABMIL,
    "clam-sb": CLAM,
    "clam-mb": partial(CLAM, multi_branch=True),
    "dsmil": DSMIL,
    "acmil": ACMIL,
    "mhim": MHIM,
    "ibmil": IBMIL,
    "transmil": TransMIL,
    "mean": MeanMIL,
    "max": MaxMIL,
    "addmil": AddMIL,
}


def build_model(recipe: Recipe, features: int, classes: int) -> MILModel:
    kind = MODEL_KINDS[recipe.model]
    options = {name: getattr(recipe, name) for name in kind.options}
    if recipe.cia != "none":
        options["cia"] = CounterfactualLoss(recipe.cia, recipe.cia_weight)
    if recipe.additive:
        options["head"] = SampledAdditiveHead if recipe.bag_size else AdditiveHead
    elif kind.additive_by_default:
        options["head"] = PredictorHead
    return MODELS[recipe.model](features, classes, **options)
