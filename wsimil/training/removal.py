"""Running a model on what is left of a bag, as its tiles are removed."""

import numpy as np
import torch
from torch import Tensor

from wsimil.metrics.faithfulness import pooled_after_removal, removed_counts
from wsimil.models.heads import PoolingHead
from wsimil.training.inference import Predictor, Verdict

# Up to this many tiles, the orders' bags go through the model together; larger ones would only take more memory.
_STACKED_TILES = 4096


@torch.no_grad()
def verdicts_after_removal(predictor: Predictor, features: Tensor, orders: np.ndarray) -> Verdict:
    """For each order (orders, N), at each step and then for an all-zero bag: (orders, 101, C)."""
    embeddings = predictor.embed(features)
    head = predictor.pooling_head
    steps = _in_one_pass(predictor, head, embeddings, orders) if head else _pass_by_pass(predictor, embeddings, orders)
    # Where tiles are independent, any number of equal ones pools to the same as one.
    zeros = predictor.embed(torch.zeros_like(features[:1])).expand(1 if head else len(features), -1)
    blank = predictor.verdict(predictor.bag_logits(zeros))

    def with_blank(values: np.ndarray, last: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.broadcast_to(last, values[:, :1].shape)], axis=1)

    return Verdict(with_blank(steps.logits, blank.logits), with_blank(steps.probabilities, blank.probabilities))


def _in_one_pass(predictor: Predictor, head: PoolingHead, embeddings: Tensor, orders: np.ndarray) -> Verdict:
    _, attention, values = (each.cpu().numpy() for each in predictor.model.aggregate(embeddings))
    pooled = np.array([pooled_after_removal(attention, values, order) for order in orders])  # (orders, 100, K, H)
    return predictor.verdict(head.predict(torch.from_numpy(pooled).to(embeddings)).unsqueeze(-2).cpu().numpy())


def _pass_by_pass(predictor: Predictor, embeddings: Tensor, orders: np.ndarray) -> Verdict:
    """Only the embedding is spared. The survivors keep their first order, which matters to TransMIL."""
    counts, steps = np.unique(removed_counts(len(embeddings)), return_inverse=True)  # a small bag repeats its steps
    verdicts = []
    for removed in counts:
        kept = torch.from_numpy(np.sort(orders[:, removed:])).to(embeddings.device)
        stacks = kept.split(max(_STACKED_TILES // kept.shape[1], 1))
        verdicts.append(predictor.verdict(np.concatenate([predictor.bag_logits(embeddings[rows]) for rows in stacks])))
    logits, probabilities = zip(*((verdict.logits, verdict.probabilities) for verdict in verdicts), strict=True)
    return Verdict(np.stack(logits, 1)[:, steps], np.stack(probabilities, 1)[:, steps])
