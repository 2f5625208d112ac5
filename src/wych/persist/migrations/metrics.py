"""Migrations of the scores, the simple rules and the waiting rows' decisions.

Format 2 knew fewer rules. For the rows that it scored, a new rule counts as the mean or the majority.
"""

import numpy as np

from wych.core.state import Tree, as_tree
from wych.decisions.decider import Decider
from wych.decisions.policy import Policy
from wych.decisions.rows import empty_decisions
from wych.metrics import tally as t
from wych.metrics.scoring import N_HABITS

# The places in format 2's `sums`. Its windows held the first five.
_SCORED, _LOSS, _LAST_LOSS, _USUAL_LOSS, _COVERED, _BOUNDED, _WIDTH, _UNANSWERED, _LOG_LOSS = range(9)
_SQUARE, _LAST_SQUARE, _USUAL_SQUARE, _TRUTH, _TRUTH_SQUARE = range(9, 14)
_PREDICTORS = [t.MODEL, t.LAST, t.USUAL, t.KEY_LAST, t.MEDIAN]
_ERRORS = [_LOSS, _LAST_LOSS, _USUAL_LOSS, _USUAL_LOSS, _USUAL_LOSS]


def from_2(job: Tree) -> None:
    stages = job["stages"]
    stages["decider"] = Decider(Policy(task=job["settings"]["task"])).snapshot()
    stages["decider"]["rules"] |= {"seen": stages.pop("seen"), "past": np.append(stages.pop("past"), 0.0)}
    job["ring"]["decisions"] = _decisions_from_2(job["ring"]["stubs"], len(stages["classes"]))
    job["scores"] = _scores_from_2(job["scores"], job["n_rows"])


def window_from_2(tree: Tree) -> None:
    """Convert the tally at which a checkpoint's window of `--metrics` began."""
    if "mark" in tree:
        tree["mark"] = _tally_from_2(tree["mark"])


def _decisions_from_2(stubs: Tree, n_classes: int) -> Tree:
    decisions = empty_decisions(len(stubs["choice"]))
    decisions.choice[:], decisions.last[:] = stubs.pop("choice"), stubs.pop("last")
    decisions.usual[:] = decisions.median[:] = stubs.pop("usual")
    decisions.n_classes[:] = n_classes
    return as_tree(decisions)


def _tally_from_2(old: Tree) -> Tree:
    sums, confusion = old["sums"], old["confusion"]
    tally = t.empty_tally(len(confusion))._replace(**{name: old[name] for name in ("centre", "calibration")})
    tally.sums[[t.SCORED, t.WEIGHT, t.WEIGHT_SQUARE]] = sums[_SCORED]
    kept = [_COVERED, _BOUNDED, _WIDTH, _UNANSWERED, _TRUTH, _TRUTH_SQUARE]
    tally.sums[[t.COVERED, t.BOUNDED, t.WIDTH, t.UNANSWERED, t.TRUTH, t.TRUTH_SQUARE]] = sums[kept]
    tally.losses[_PREDICTORS, t.ERROR] = sums[_ERRORS]
    tally.losses[_PREDICTORS, t.SHARP] = sums[[_SQUARE, _LAST_SQUARE, *[_USUAL_SQUARE] * 3]]
    if len(confusion):
        tally.losses[t.MODEL, t.SHARP], tally.confusion[:] = sums[_LOG_LOSS], confusion
        actual = confusion.sum(axis=1)
        largest = actual.argmax()
        tally.calls[:, t.MISSES] = actual
        tally.calls[:, :, largest] = actual[largest], actual.sum() - actual[largest], 0
    if len(confusion) == 2:
        tally.ranks[0] = old["ranks"]
    return as_tree(tally)


def _scores_from_2(old: Tree, n_rows: int) -> Tree:
    tally, history = _tally_from_2(old["tally"]), old["past"]
    tally["sums"][t.NOVEL] = old["novel_rows"]
    windows = history.pop("windows")
    history["weights"] = np.c_[windows[:, [_SCORED, _COVERED]], np.zeros((len(windows), 2))].copy()
    history["losses"] = np.zeros((len(windows), t.N_PREDICTORS, 2))
    history["losses"][:, _PREDICTORS, t.ERROR] = windows[:, _ERRORS]
    history["losses"][windows[:, _SCORED] > 0, : t.BASELINE, t.SHARP] = np.nan  # They were not kept.
    plain = {"regression": old["regression"], "experts": old["experts"], "first_counted": n_rows}
    return plain | {"tally": tally, "history": history, "habits": np.zeros(N_HABITS)}
