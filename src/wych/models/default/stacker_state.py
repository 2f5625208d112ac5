"""Make and save the stacker, and change it as experts wake and go to sleep."""

from collections.abc import Mapping, Sequence

import numpy as np

from wych.core.state import Tree
from wych.kernels.jit import Floats
from wych.kernels.simd import zeros
from wych.models.default import stacker as s
from wych.models.default.expert import Output
from wych.models.default.stacker import Stacker

Outputs = Mapping[str, Sequence[Output]]
"""Each expert's, by its name."""

_BIAS_VARIANCE = 3e-4
_AMOUNT_BIAS_VARIANCE = 0.1
_WAKING_REGRET = 3.0
_FEWEST_LABELS = 1500  # on which an expert is judged,
_LABELS_A_WEIGHT = 20_000  # and more in proportion to its weight
_LOSS_A_WEIGHT = 500.0  # Where errors are rare, most labels say nothing.
_MEMORY = 131_072  # labels
_OWN_VARIANCE = 0.5  # of an output's prior variance: the part that the other weights do not make up for


def blank_stacker(outputs: Outputs, target_scale: Floats, amounts: bool, aims_at_median: bool) -> Stacker:
    """A stacker whose experts are all asleep, and which has no room for rows or classes yet."""
    owners = [0, *(1 << number for number, group in enumerate(outputs.values()) for _ in group)]
    covariances, status = np.zeros((s.WITHOUT + len(outputs), len(owners), len(owners))), np.zeros(s.N_STATUS)
    covariances[:, s.BIAS, s.BIAS], status[s.AIMS_AT_MEDIAN] = _BIAS_VARIANCE, aims_at_median
    status[s.INDEPENDENCE] = 1
    if amounts:  # Skewed amounts have a mean and a median that are far from their centre.
        covariances[:, s.BIAS, s.BIAS] = _AMOUNT_BIAS_VARIANCE
    return Stacker(
        weights=np.zeros(covariances.shape[:2]),
        covariances=covariances,
        regret=np.zeros(2),
        earnings=np.zeros((len(outputs), 4)),
        class_counts=np.zeros(0),
        status=status,
        owners=np.array(owners),
        variances=np.array([_BIAS_VARIANCE, *(one.variance for group in outputs.values() for one in group)]),
        target_scale=target_scale,
        outputs=zeros((0, 0, 0)),
        work=np.zeros((0, 0)),
    )


def _names(outputs: Outputs) -> list[str]:
    return ["bias", *(output.name for group in outputs.values() for output in group)]


def snapshot_stacker(stacker: Stacker, outputs: Outputs) -> Tree:
    awake = int(stacker.status[s.AWAKE_NOW])
    return {
        "experts": list(outputs),
        "outputs": _names(outputs),
        "awake": [name for number, name in enumerate(outputs) if awake >> number & 1],
        **{name: getattr(stacker, name) for name in Stacker._fields[: Stacker._fields.index("owners")]},
    }


def load_stacker(stacker: Stacker, outputs: Outputs, tree: Tree) -> None:
    """Take weights by name, so that an expert that was added since sleeps until it has been fitted."""
    experts = [list(outputs).index(name) for name in tree["experts"]]
    places = [_names(outputs).index(name) for name in tree["outputs"]]
    lines = [*range(s.WITHOUT), *(s.WITHOUT + expert for expert in experts)]
    stacker.weights[:], stacker.covariances[:] = 0, 0
    stacker.weights[np.ix_(lines, places)] = tree["weights"]
    stacker.covariances[np.ix_(lines, places, places)] = tree["covariances"]
    stacker.earnings[experts], stacker.regret[:] = tree["earnings"], tree["regret"]
    stacker.class_counts[:], stacker.status[:] = tree["class_counts"], tree["status"]
    stacker.status[s.AWAKE_NOW] = sum(1 << list(outputs).index(name) for name in tree["awake"])


def expert_shares(stacker: Stacker, names: Sequence[str]) -> dict[str, float]:
    """How much the answer rests on each expert that is awake, summing to 1."""
    awake, weights = int(stacker.status[s.AWAKE_NOW]), _weights(stacker) + 1e-9
    sizes = {name: weights[number] for number, name in enumerate(names) if awake >> number & 1}
    return {name: float(size / sum(sizes.values())) for name, size in sizes.items()}


def _leave_out(weights: Floats, covariance: Floats, outputs: Sequence[int]) -> None:
    """Condition a Gaussian belief on the weights of `outputs` being 0."""
    for output in outputs:
        if (variance := covariance[output, output]) > 0:
            slopes = covariance[output] / variance
            weights -= slopes * weights[output]
            covariance -= np.outer(slopes, slopes) * variance
        weights[output] = covariance[output] = covariance[:, output] = 0


def outputs_of(stacker: Stacker, expert: int) -> list[int]:
    return np.flatnonzero(stacker.owners == 1 << expert).tolist()


def _set_awake(stacker: Stacker, awake: int) -> None:
    stacker.status[s.AWAKE_NOW] = awake
    for expert in range(len(stacker.earnings)):
        line = s.WITHOUT + expert
        stacker.weights[line], stacker.covariances[line] = (
            stacker.weights[s.MAIN],
            stacker.covariances[s.MAIN],
        )
        _leave_out(stacker.weights[line], stacker.covariances[line], outputs_of(stacker, expert))


def wake(stacker: Stacker, expert: int, outputs: Sequence[Output], labels_are_late: bool = False) -> None:
    """Let an expert's outputs in. They start with no weight, unless it would take too long to earn any."""
    awake = int(stacker.status[s.AWAKE_NOW])
    if awake == 1:  # The first expert has been answering alone.
        stacker.weights[:], stacker.regret[:] = np.eye(len(stacker.owners))[1], 0
    for output, prior in zip(outputs_of(stacker, expert), outputs, strict=True):
        for weights, covariance in zip(stacker.weights[: s.WITHOUT], stacker.covariances, strict=False):
            towards = np.eye(len(weights))[output] - weights
            weights += towards * (prior.share * labels_are_late if awake else 1)
            covariance += prior.variance * np.outer(towards, towards)
            covariance[output, output] += prior.variance * _OWN_VARIANCE
    if awake and not expert:
        stacker.regret[0] = _WAKING_REGRET
    elif labels_are_late:
        stacker.regret[0] = max(stacker.regret[0], _WAKING_REGRET)
    _set_awake(stacker, awake | 1 << expert)


def _share_alone(stacker: Stacker) -> float:
    return s.share_alone(stacker.regret, stacker.status)


def _weights(stacker: Stacker) -> Floats:
    """The size of each expert's weight in the blend."""
    firsts = stacker.owners.searchsorted(1 << np.arange(len(stacker.earnings)))
    alone = _share_alone(stacker)
    sizes = np.abs(np.add.reduceat(stacker.weights[s.MAIN], firsts)) * (1 - alone)
    sizes[0] += alone
    return sizes


def put_to_sleep(stacker: Stacker, expert: int) -> None:
    # What the others earned beside an expert with some weight says little of what they will without it.
    stacker.earnings[:] *= max(1 - 10 * _weights(stacker)[expert], 0)
    stacker.earnings[expert] = 0
    for line in range(s.WITHOUT):
        _leave_out(stacker.weights[line], stacker.covariances[line], outputs_of(stacker, expert))
    _set_awake(stacker, int(stacker.status[s.AWAKE_NOW]) & ~(1 << expert))


def idlest(stacker: Stacker, prices: Floats, is_serial: bool) -> int | None:
    """The expert that is surest not to save its price, as a share of the loss, or None."""
    count, loss, gain, squares = stacker.earnings.T
    best_cases = gain + np.sqrt(squares)
    if is_serial:  # A gain counts only as far as the stacker is heeded.
        best_cases[1:] *= 1 - _share_alone(stacker)
    shortfalls = prices * loss - best_cases
    weights = _weights(stacker)
    is_known = (count >= _FEWEST_LABELS + _LABELS_A_WEIGHT * weights) & (
        loss >= _LOSS_A_WEIGHT * (weights + (-0.1 if is_serial else 0.2))
    )
    shortfalls[~is_known & (count < _MEMORY / 2)] = 0
    stacker.earnings[count > _MEMORY] /= 2
    return int(shortfalls.argmax()) if shortfalls.max() > 0 else None


def saving(stacker: Stacker, expert: int) -> float:
    """The share of the loss that an expert has saved since it woke."""
    return stacker.earnings.item(expert, s.GAIN) / (stacker.earnings.item(expert, s.LOSS) + 1e-9)


def rise(stacker: Stacker) -> float:
    """The recent loss over the usual, less what a few rare rows would add."""
    return (stacker.status.item(s.RECENT_LOSS) - 0.1) / (stacker.status.item(s.USUAL_LOSS) + 1e-9)
