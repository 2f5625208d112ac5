"""wych beside its peers on the real streams: errors, speeds, and docs/peers.png.

    python -m benchmarks.peers [--all]

The speeds of ARF-100 and Vowpal Wabbit are measured in this run, in about ten minutes. The peers'
errors, and the others' speeds relative to ARF-100, come from peer_figures.csv. `--all` first
measures those again, in about two hours. Needs Java.
"""

import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.peer_models import PEERS
from benchmarks.protocol import (
    AMOUNTS,
    N_ROWS,
    PEER_FIGURES,
    SETTINGS,
    STREAMS,
    best_peers,
    error_of,
    load,
    ours,
    show,
)
from benchmarks.timed_command import measure, stream

PRESETS = ["default", "fast"]
TARGETS = {"now": "≤ 0.62", "late": "≤ 0.75", "few": "≤ 0.75"}


def record_peers():
    rows = []
    for name in STREAMS + AMOUNTS:
        for peer in PEERS if name in STREAMS else ["River ARF", "LightGBM", "no change"]:
            runs = {setting: error_of(PEERS[peer], load(name), setting) for setting in SETTINGS}
            errors = {setting: error for setting, (error, _) in runs.items()}
            rows.append({"stream": name, "peer": peer, **errors, "rows_per_second": runs["now"][1]})
    pd.DataFrame(rows).round(2).to_csv(PEER_FIGURES, index=False)


def command_speed(name, *options):
    """The median of three whole runs of the command, reading included."""
    run = "run", stream(name), "--target", "target", "--limit", N_ROWS, "--json", *options
    return sorted(measure(*run).summary["rows_per_second"] for _ in range(3))[1]


def speeds():
    rows = {}
    for name in STREAMS:
        rows[name] = {preset: command_speed(name, "--preset", preset, "--threads", 1) for preset in PRESETS}
        rows[name] |= {peer: error_of(PEERS[peer], load(name))[1] for peer in ("ARF-100", "Vowpal Wabbit")}
    return pd.DataFrame(rows).T


def plot(points):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xscale": "log", "ylim": (0, 3.1)})
    for name, (speed, error) in points.items():
        axes.plot(speed, error, "o", color="#b4432f" if name.startswith("wych") else "#54616e")
        below = name in ("wych", "SRP-100")
        axes.annotate(name, (speed, error), (0, -15 if below else 8), textcoords="offset points", ha="center")
    axes.set(xlabel="rows per second ÷ ARF-100's", ylabel="errors ÷ the best peer's on each stream")
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "peers.png", dpi=110)


def main():
    recorded, best = pd.read_csv(PEER_FIGURES), best_peers().loc[STREAMS]
    by_peer = {
        key: recorded.pivot(index="stream", columns="peer", values=key).loc[STREAMS]
        for key in recorded.columns[2:]
    }
    own = {}
    for setting, target in TARGETS.items():
        table = by_peer[setting][list(PEERS)].copy()
        for preset in PRESETS if setting == "now" else PRESETS[:1]:
            own[setting, preset] = [
                error_of(partial(ours, preset=preset), load(name), setting)[0] for name in STREAMS
            ]
        table.insert(0, "wych", own[setting, "default"])
        table.insert(1, "÷ best peer", table["wych"] / best[setting])
        show(
            f"Error in %, with (delay, share of labels) = {SETTINGS[setting]}. Target: {target}.",
            table,
            ["÷ best peer"],
        )

    rates = speeds()
    rates.insert(1, "÷ ARF-100", rates["default"] / rates["ARF-100"])
    show(
        "Rows per second. Target: ≥ 100 × ARF-100, and ≥ 40 × on each stream.", rates, rates.columns.tolist()
    )
    errors = {preset: pd.Series(own["now", preset], STREAMS) for preset in PRESETS}
    ratios = {
        "fast: speed ÷ VW's": rates["fast"] / rates["Vowpal Wabbit"],
        "fast: error ÷ VW's": errors["fast"] / by_peer["now"]["Vowpal Wabbit"],
    }
    show("The fast preset beside Vowpal Wabbit.", pd.DataFrame(ratios), list(ratios))

    relative = by_peer["rows_per_second"].div(by_peer["rows_per_second"]["ARF-100"], axis=0).dropna(axis=1)
    points = {peer: (relative[peer], by_peer["now"][peer]) for peer in relative}
    for preset in PRESETS:
        points[f"wych {preset}".removesuffix(" default")] = rates[preset] / rates["ARF-100"], errors[preset]
    plot(
        {
            name: (geometric_mean(speed), geometric_mean(error / best["now"]))
            for name, (speed, error) in points.items()
        }
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        if "--all" in sys.argv:
            record_peers()
        main()
