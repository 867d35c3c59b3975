"""The contrastive losses of the thesis's sections 4.2.3 and 4.2.4, and the scores beside them."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

RANKS = (1, 5, 10)


def nt_xent(scores: Tensor, temperature: float) -> Tensor:
    """Equations 4.16 and 4.17, added. Matching pairs lie on the diagonal."""
    own, logits = torch.arange(len(scores), device=scores.device), scores / temperature
    return cross_entropy(logits, own) + cross_entropy(logits.T, own)


def triplet(scores: Tensor, margin: float, others: Tensor) -> Tensor:
    """Equation 4.15. ``others`` (2, pairs) are each pair's negative caption and picture."""
    own = torch.arange(len(scores), device=scores.device)
    negatives = torch.stack([scores[own, others[0]], scores[others[1], own]])
    return (negatives - scores.diagonal() + margin).relu().sum(0).mean()


def relation_loss(scores: Tensor, relations: Tensor, temperature: float) -> Tensor:
    """Equation 4.25: each pair's relation against all other relations."""
    return cross_entropy(scores / temperature, relations)


def object_loss(scores: Tensor, relations: Tensor, temperature: float) -> Tensor:
    """Equation 4.26: each pair against the batch's pairs that hold another relation."""
    logits, holds = scores / temperature, one_hot(relations, scores.shape[1]).bool()
    own, others = logits[holds], logits.masked_fill(holds, -1e30).logsumexp(0)[relations]
    return (torch.logaddexp(own, others) - own).mean()


def top(name: str, scores: Tensor, right: Tensor) -> dict[str, float]:
    """How often a row's best ``right`` column is among its first 1, 5 and 10. Ties count against it."""
    best = scores.masked_fill(~right, -torch.inf).amax(1, keepdim=True)
    ahead = (~(scores < best) & ~right).sum(1)
    return {f"{name}_{rank}": (ahead < rank).double().mean().item() for rank in RANKS}
