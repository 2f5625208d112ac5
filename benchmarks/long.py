"""wych beside its peers on the long streams: loss, log loss, speed and peak memory.

    python -m benchmarks.long [--preset fast] [--peers] [STREAM ...]

wych's command and Vowpal Wabbit are measured in this run, on one thread, in rows per CPU second
without start-up. The other peers' figures come from long_peer_figures.csv. `--peers` first measures
those again, in about 20 minutes for all streams, and saves each figure as it comes.
"""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.long_peers import batch_peers, no_change, run_peer
from benchmarks.long_protocol import DELAYS, load, run_command

PEER_FIGURES = Path(__file__).with_name("long_peer_figures.csv")
TITLES = {
    "loss": "Loss: 1 − average precision for two classes, the error rate for more, and RMSE for amounts.",
    "log_loss": "Log loss.",
    "rows_per_second": "Rows per CPU second, without start-up. The best peer is the one with the least loss.",
}


def recorded():
    return pd.read_csv(PEER_FIGURES, index_col=["stream", "peer"])


def record(name, peer, figures):
    table = recorded()
    table.loc[(name, peer), list(figures)] = list(figures.values())
    table.sort_index().round(5).astype({"rows_per_second": int}).to_csv(PEER_FIGURES)


def compare(name, preset, measure_peers):
    """One stream's line in each table."""
    data = load(name)
    for peer in batch_peers(data) if measure_peers else []:
        record(name, peer, run_peer(peer, data))
    ours, vw = run_command(data, "--preset", preset), run_peer("vw", data)
    if measure_peers:
        record(name, "vw", vw)
    peers = recorded().loc[name].to_dict("index") | {"vw": vw}
    best = min(peers, key=lambda peer: peers[peer]["loss"])
    lines = {
        figure: {
            "wych": ours[figure],
            "best peer": peers[best][figure],
            "Vowpal Wabbit": vw[figure],
            "÷ best peer": ours[figure] / peers[best][figure],
            "÷ Vowpal Wabbit": ours[figure] / vw[figure],
        }
        for figure in TITLES
    }
    lines["loss"]["no change"] = data.score(no_change(data))["loss"] if data.n_classes else None
    lines["loss"]["the best peer is"] = best
    lines["rows_per_second"]["wych's peak MB"] = ours["megabytes"]
    return lines


def cell(value):
    if isinstance(value, str):
        return value
    return "" if pd.isna(value) else f"{value:,.0f}" if value >= 100 else f"{value:#.4g}"


def show(title, lines):
    """Print a line for each stream as Markdown, with the geometric means of the ratios."""
    table = pd.DataFrame.from_dict(lines, "index").dropna(subset="wych")
    if table.empty:
        return
    ratios = table.filter(like="÷").copy()
    ratios.loc["geometric mean"] = ratios.apply(geometric_mean)
    table = table.reindex(ratios.index).assign(**ratios.map("{:.3f}".format))
    print(f"\n{title}\n\n| stream | {' | '.join(table)} |\n|---|{'--:|' * table.shape[1]}")
    for name, line in table.map(cell).iterrows():
        print(f"| {name} | {' | '.join(line)} |", flush=True)


def main():
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("streams", nargs="*", default=list(DELAYS), help=", ".join(DELAYS))
    parser.add_argument("--preset", default="default")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.streams) - set(DELAYS):
        parser.error(f"no long stream is called {unknown.pop()}")
    results = {name: compare(name, options.preset, options.peers) for name in options.streams}
    for figure, title in TITLES.items():
        show(title, {name: lines[figure] for name, lines in results.items()})


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
