"""Models by the name that --model takes."""

from wsimil.models.abmil import ABMIL
from wsimil.models.base import AttentionMIL
from wsimil.models.cia import CounterfactualLoss
from wsimil.settings import Recipe

MODELS = {"abmil": ABMIL}


def build_model(recipe: Recipe, features: int, classes: int) -> AttentionMIL:
    cia = None if recipe.cia == "none" else CounterfactualLoss(recipe.cia, recipe.cia_weight)
    return MODELS[recipe.model](features, classes, activation=recipe.activation, cia=cia)
