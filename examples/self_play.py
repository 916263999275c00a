"""Exploitability over self-play, on four games. It needs the `openspiel` extra.

python examples/self_play.py self-play.png
"""

import argparse

import matplotlib.pyplot as plt

import exactgym

RELAY = {"fencers": [[0.5, 0.7, 0.4], [0.35, 0.5, 0.6], [0.55, 0.4, 0.45]], "targets": [5, 10, 15]}
PLAIN = {"magnet": 0, "magnet_rate": 1, "average": 0}  # the policy of the moment, with no damping


def curve(game, steps, **settings):
    watch = exactgym.ExactCallback(every=steps // 100)
    exactgym.train(game, "self-play", steps=steps, callback=watch, **settings)
    return [[point[name] for point in watch.curve] for name in ("steps", "exploitability")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure")
    parser.add_argument("--steps", type=int, default=100_000_000)
    given = parser.parse_args()
    games = {  # each with the range of its payoffs
        "Kuhn poker": ("openspiel:kuhn_poker", 4),
        "Fencing relay": (exactgym.make_aec_env("fencing-relay", **RELAY), 1),
        "Dice duel": ("dice-duel", 1),
        "Time trial": ("time-trial", 1),
    }
    figure, panels = plt.subplots(1, 4, figsize=(11, 3.2), sharey=True, layout="constrained")
    for ax, (title, (game, span)) in zip(panels, games.items(), strict=True):
        for label, color, settings in (
            ("no magnet", "#E69F00", PLAIN),
            ("self-play", "#0072B2", {}),
        ):
            steps, exploitability = curve(game, given.steps, **settings)
            ax.semilogy([s / 1e6 for s in steps], exploitability, color=color, label=label)
            print(f"{title}, {label}: {exploitability[-1]:.5f}")
        ax.axhline(span / 100, color="gray", linestyle=":", label="1% of the payoffs' range")
        ax.set(title=title, xlabel="million moves", ylim=(3e-5, 1))
        ax.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("exact exploitability")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(given.figure, dpi=110)


if __name__ == "__main__":
    main()
