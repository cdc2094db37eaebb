"""Connectionist temporal classification, with the arguments of PyTorch."""

import math
from typing import Any

import kernelfuse as kf

from ._inputs import widen


def _list_labels(targets: Any, lengths: Any, steps: int) -> Any:
    """Each target, in a row with room for one more. Its width is a power of two, so that few
    programs serve all lengths. A target that outlasts the steps is impossible, and may be cut."""
    width = 8
    while width <= targets.shape[-1] and width <= steps:
        width *= 2
    places = kf.arange(width)
    starts = (
        kf.cumsum(lengths) - lengths
        if targets.ndim == 1
        else kf.arange(targets.shape[0]) * targets.shape[1]
    )
    is_label = places < lengths[:, None]
    return kf.take(
        kf.pad(targets.ravel(), (1, 0)), kf.where(is_label, starts[:, None] + places + 1, 0)
    )


@kf.jit
def ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Any:
    """Returns the connectionist temporal classification loss, with PyTorch's arguments.

    The loss of a sequence is the negative logarithm of the total probability of all alignments that
    produce its target. The gradient is the true derivative by `log_probs`. PyTorch's agrees with it
    only once both have passed back through a `log_softmax`.

    Args:
        log_probs: Log probabilities, (length, batch, classes), or (length, classes) for one
            sequence.
        targets: The labels, padded to (batch, longest), or all concatenated in one dimension.
        input_lengths: The number of steps in each sequence, (batch,).
        target_lengths: The number of labels in each target, (batch,).
        blank: The class that stands for no label.
        reduction: "none" for each sequence's loss, "sum" for their total, or "mean" for their
            average after each is divided by the length of its target.
        zero_infinity: Whether the infinite loss of an impossible target becomes 0.

    Returns:
        One number, or the losses of shape (batch,) with `reduction="none"`.

    Example:
        Of the four equally likely alignments of two steps, three produce the target `[1]`:

        >>> log_probs = np.log(np.full((2, 1, 2), 0.5))
        >>> targets, steps, labels = np.array([[1]]), np.array([2]), np.array([1])
        >>> np.exp(-layers.ctc_loss(log_probs, targets, steps, labels, reduction="none"))
        array([0.75])
    """
    if reduction not in ("none", "mean", "sum"):
        raise kf.TraceError(f"reduction is {reduction!r}; pass 'none', 'mean' or 'sum'")
    scores = widen(log_probs if log_probs.ndim == 3 else log_probs[:, None])
    steps, lengths = (kf.asarray(each).ravel() for each in (input_lengths, target_lengths))
    labels = _list_labels(targets, lengths, scores.shape[0])
    places = kf.arange(labels.shape[1])

    def shift(x: Any, fill: float) -> Any:
        return kf.pad(x[:, :-1], [(0, 0), (1, 0)], constant_values=fill)

    def step(state: Any, slices: Any) -> tuple[Any, None]:
        # Paths that have spelled so many labels and rest on a blank, or are on the next label.
        (resting, spelling), (of_blank, of_label, is_live) = state, slices
        spelled = kf.logaddexp(resting, shift(spelling, -math.inf))
        going = kf.logaddexp(spelling, kf.where(repeats, resting, spelled))
        return (
            kf.where(is_live, spelled + of_blank, resting),
            kf.where(is_live, going + of_label, spelling),
        ), None

    repeats = labels == shift(labels, -1)
    never = kf.full(labels.shape, -math.inf, scores.dtype)
    is_live = kf.arange(scores.shape[0])[:, None, None] < steps[:, None]
    xs = scores[:, :, blank, None], kf.take_along_axis(scores, labels[None], 2), is_live
    # The logs' own rounding is larger than the errors of fastmath.
    first = kf.where(places == 0, 0, never), never
    resting, spelling = kf.recur(kf.jit(step, fastmath=True), first, xs)[0]
    spelled = kf.logaddexp(resting, shift(spelling, -math.inf))
    losses = -kf.where(places == lengths[:, None], spelled, -math.inf).max(1)
    losses = kf.where(losses == math.inf, 0, losses) if zero_infinity else losses
    if reduction == "none":
        return losses if log_probs.ndim == 3 else losses[0]
    return (
        losses.sum()
        if reduction == "sum"
        else (losses / kf.maximum(lengths, 1).astype(losses.dtype)).mean()
    )
