"""`wych reproduce`."""

from pathlib import Path
from typing import Literal

from wych.errors import UsageError, import_extra


def reproduce(
    paper: Literal["delm", "cncbm", "selm"],
    /,
    *,
    data: Path | None = None,
    seeds: int = 3,
    limit: int | None = None,
    out: Path = Path("reproduction"),
) -> None:
    """Rerun a paper's experiments, with its baselines and the default model, and print the tables.

    Parameters
    ----------
    paper
        Whose experiments to run.
    data
        The folder with the paper's data sets, each with its target in the last column. Without it,
        the data is generated.
    seeds
        How often to repeat each run. 3 unless given.
    limit
        Use at most this many rows of each set.
    out
        The folder for the tables, the plots and every run's figures. `reproduction` unless given.
    """
    if seeds < 1 or (limit is not None and limit < 1):
        raise UsageError("--seeds and --limit must be 1 or more.")
    from wych.cli import terminal
    from wych.core.blas import one_blas_thread
    from wych.runtime.compiling import announcing_compiles

    experiment = import_extra(f"wych.experiments.{paper}", "reproduce")
    out.mkdir(parents=True, exist_ok=True)
    with announcing_compiles(), one_blas_thread():
        findings = experiment.reproduce(data, seeds, limit, terminal.say)
    findings.write(out, paper)
    print(findings)
    terminal.say(f"The tables, the plots and every run's figures are in {out}.")
