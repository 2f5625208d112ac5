"""Novel classes: the default model against the reference MineClass and wych's own novelty models."""

import numpy as np
import pyarrow.parquet as pq

import wych
from benchmarks.novelty_protocol import DELAY, REFERENCE_ERR, WARM_UP, build, flags, score, truly_novel
from benchmarks.timed_command import stream


def measure(model, name, seed=0, **options):
    table = build(name, seed)
    y = table["target"].to_numpy()
    result = wych.evaluate(model, table.drop_columns("target"), y, DELAY, **options)
    return score(y, result.answers.predictions, result.answers.novel, result.events)


def topics():
    """Hold the third to seventh commonest topics back until mid-stream. Give both flagged shares."""
    table = pq.read_table(stream("reuters_topics"))
    labels, counts = np.unique(y := table["target"].to_numpy(), return_counts=True)
    is_held = np.isin(y, labels[np.argsort(-counts)[2:7]])
    kept = ~is_held | (np.arange(len(y)) >= len(y) // 2)
    result = wych.evaluate(wych.Classifier(), table.filter(kept).drop_columns("target"), y[kept], DELAY)
    flagged, new = flags(result.answers.novel, result.events), truly_novel(y[kept])
    return flagged[new & is_held[kept]].mean(), flagged[WARM_UP:][~new[WARM_UP:]].mean()


def geometric_mean(values):
    return np.exp(np.mean(np.log(list(values))))


def main():
    ours = {name: measure(wych.Classifier(), name) for name in REFERENCE_ERR}
    rivals = (wych.CNCBMClassifier, wych.MineClassClassifier)
    papers = {name: min(measure(rival(), name)["ERR"] for rival in rivals) for name in ours}
    # The thresholds were chosen on seeds 0 to 2.
    fresh = {name: [measure(wych.Classifier(), name, seed) for seed in (3, 4, 5)] for name in ours}
    print("| stream | Mnew | Fnew | ERR | reference ERR | best of cncbm, mineclass", end=" ")
    print("| seeds 3 to 5: Mnew / worst Fnew / ERR | Fnew, 5% of the labels | Fnew target |")
    print("|---" * 9 + "|")
    for name, figures in ours.items():
        runs = np.array([list(run.values()) for run in fresh[name]])
        sparse = measure(wych.Classifier(), name, label_fraction=0.05)["Fnew"]
        cells = [f"{value:.2f}" for value in (*figures.values(), REFERENCE_ERR[name], papers[name])]
        cells += [
            f"{runs[:, 0].mean():.1f} / {runs[:, 1].max():.2f} / {runs[:, 2].mean():.2f}",
            f"{sparse:.2f}",
        ]
        print(f"| {name} |", " | ".join(cells), f"| ≤ {8 if name.startswith('kdd') else 2} |")
    print("\n| measure | wych | target |\n|---|---|---|")
    for rival, errors, target in (
        ("the reference's", REFERENCE_ERR, 0.3),
        ("the best paper model's", papers, 0.5),
    ):
        ratio = geometric_mean(ours[name]["ERR"] / errors[name] for name in ours)
        print(f"| ERR ÷ {rival}, geometric mean | {ratio:.2f} | ≤ {target} |")
    print(f"| Mnew, mean | {np.mean([figures['Mnew'] for figures in ours.values()]):.1f}% | ≤ 25% |")
    print(
        "| rows of new topics flagged; known rows flagged | {:.0%}; {:.1%} | ≥ 35%; ≤ 2% |".format(*topics())
    )


if __name__ == "__main__":
    main()
