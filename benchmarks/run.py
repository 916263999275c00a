"""Print the rows of docs/explanation/performance.md, or of the parts named. Linux only."""

import argparse
import os
from pathlib import Path

os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
)
os.environ.setdefault("EXACTGYM_MEMORY_GB", "12")
os.environ["EXACTGYM_COMPILE"] = "always"  # or work on a tiny case would warm nothing up
os.environ["EXACTGYM_CAPTURE_CACHE"] = "off"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled once


def main() -> None:
    import capturing
    import checking
    import commands
    import estimating
    import from_matrices
    import hidden_state
    import long_run
    import playing
    import published
    import reporting
    import scaling
    import several_seats
    import solving
    import steep
    from contest import Options

    from measure import header

    tables = {  # these take the options, and print their own headers
        part.__name__: part
        for part in (
            *(from_matrices.ordinary, from_matrices.tenfold, from_matrices.fixed_policy),
            *(scaling.checkpoints, scaling.threads, scaling.scaling, reporting.report_growth),
            *(steep.growth, checking.check, hidden_state.brackets),
            *(capturing.capture, capturing.capture_again, published.published),
        )
    }
    parts = {
        part.__name__: part
        for part in (
            *(commands.first_answer, commands.start_up, commands.workers, commands.many_runs),
            *(solving.race, solving.bellman, solving.pig, solving.stretch, long_run.average),
            *(playing.steps, playing.evaluation, playing.training),
            *(capturing.blackjack, several_seats.seats),
            *(estimating.recording, estimating.intervals),
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts | tables))
    some = parser.add_argument_group(f"for {', '.join(tables)}")
    problems = [*from_matrices.EVERY, *steep.CASES, *capturing.CASES]
    problems += [each for package, names in published.LISTED.items() for each in (package, *names)]
    some.add_argument(
        "--problem", action="append", choices=problems, metavar="NAME", help="run only these"
    )
    some.add_argument("--alone", action="store_true", help="leave the peers out")
    some.add_argument("--verbose", action="store_true", help="show how each peer's methods did")
    some.add_argument("--files", type=Path, help="the folder of .POMDP files, for brackets")
    given = parser.parse_args()
    if strangers := set(given.parts) - {*parts, *tables}:
        parser.error(
            f"Unknown part {', '.join(strangers)}. Choose from: {', '.join(parts | tables)}."
        )

    chosen = given.parts or [*parts, *tables]
    if rows := [name for name in chosen if name in parts]:
        header("Work", "exactgym", "Peer", "Ratio", "At ten times the states")
    for name in rows:
        parts[name]()
    options = Options(tuple(given.problem or ()), given.alone, given.verbose, given.files)
    for name in chosen:
        if name in tables:
            tables[name](options)


if __name__ == "__main__":
    main()
