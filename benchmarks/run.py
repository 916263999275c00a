"""Print the rows of docs/performance.md. Name some parts to run only those. Linux only."""

import os
import sys

os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
)
os.environ.setdefault("EXACTGYM_MEMORY_GB", "12")


def main() -> None:
    import capturing
    import commands
    import estimating
    import playing
    import solving

    from measure import row

    parts = {
        part.__name__: part
        for part in (
            *(commands.start_up, commands.workers, commands.many_runs),
            *(solving.race, solving.bellman, solving.lake, solving.pig, solving.stretch),
            *(playing.steps, playing.evaluation, playing.training),
            *(capturing.blackjack, capturing.capture),
            *(estimating.recording, estimating.intervals),
        )
    }
    if strangers := set(sys.argv[1:]) - set(parts):
        sys.exit(f"Unknown part {', '.join(strangers)}. Choose from: {', '.join(parts)}.")
    row("Work", "exactgym", "Peer", "Ratio", "At ten times the states")
    row(*["---"] * 5)
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
