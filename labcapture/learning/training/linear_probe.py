"""Fitting only a classifier's head first, since the gradients of a random head would damage the backbone."""

import torch
from torch import Tensor
from torch.nn import functional

_PENALTIES = (300.0, 30.0, 3.0)  # as scikit-learn's 1/C; the strongest first, since each fit starts from the last
_ITERATIONS = 60

Split = tuple[Tensor, Tensor, Tensor]  # embeddings, class indices, weights


def fit_head(classes: int, train: Split, val: Split) -> dict[str, Tensor]:
    """The state of a linear layer, by logistic regression with the penalty that gives the lowest validation loss."""
    mean, scale = train[0].mean(0), train[0].std(0, correction=0).mean().clamp_min(1e-12)
    weight, bias = torch.zeros(classes, len(mean), requires_grad=True), torch.zeros(classes, requires_grad=True)
    train, val = (((embeddings - mean) / scale, indices, weights) for embeddings, indices, weights in (train, val))
    fits = []
    for penalty in _PENALTIES:
        _minimise(weight, bias, train, penalty / len(train[0]))
        with torch.no_grad():
            fits.append((float(_loss(weight, bias, val)), weight / scale, bias - weight @ mean / scale))
    _, best_weight, best_bias = min(fits, key=lambda fit: fit[0])
    return {"weight": best_weight, "bias": best_bias}


def _minimise(weight: Tensor, bias: Tensor, split: Split, penalty: float) -> None:
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimiser.zero_grad()
        # The small penalty on the bias keeps it finite for a class that has no training image.
        loss = _loss(weight, bias, split) + penalty / 2 * weight.square().sum() + 1e-6 * bias.square().sum()
        loss.backward()
        return loss

    optimiser.step(objective)


def _loss(weight: Tensor, bias: Tensor, split: Split) -> Tensor:
    embeddings, indices, weights = split
    losses = functional.cross_entropy(functional.linear(embeddings, weight, bias), indices, reduction="none")
    return losses @ weights / weights.sum().clamp_min(1e-30)
