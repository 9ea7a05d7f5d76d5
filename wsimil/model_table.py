"""What each model can be combined with. It needs no torch, so that --help can list the models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelKind:
    title: str  # as the papers' tables name it
    why_no_cia: str = ""
    why_not_additive: str = ""
    additive_by_default: bool = False
    options: tuple[str, ...] = ()  # the fields of a recipe that only some models take


_NO_ATTENTION = "it has no attention to intervene on"
_OWN_LOSS = "the rest of its loss needs the embeddings that an additive head would replace"

MODEL_KINDS = {
    "abmil": ModelKind("ABMIL", options=("activation",)),
    "clam-sb": ModelKind("CLAM-SB", why_not_additive=_OWN_LOSS, options=("subtyping",)),
    "clam-mb": ModelKind("CLAM-MB", why_not_additive=_OWN_LOSS, options=("subtyping",)),
    "dsmil": ModelKind("DSMIL", why_not_additive=_OWN_LOSS),
    "acmil": ModelKind("ACMIL", why_not_additive=_OWN_LOSS),
    "mhim": ModelKind("MHIM", why_not_additive=_OWN_LOSS, options=("masking",)),
    "ibmil": ModelKind(
        "IBMIL",
        why_no_cia="it has an intervention of its own, on the pooled bag",
        why_not_additive="its head reads the pooled bag's confounders, which do not split over tiles",
        options=("activation",),
    ),
    "transmil": ModelKind("TransMIL", why_no_cia="it pools by self-attention, with no weights to replace"),
    "mean": ModelKind("MeanMIL", why_no_cia=_NO_ATTENTION),
    "max": ModelKind("MaxMIL", why_no_cia=_NO_ATTENTION, why_not_additive="a maximum is no sum over tiles"),
    "addmil": ModelKind("AddMIL", additive_by_default=True),
}
