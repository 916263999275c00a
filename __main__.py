"""`python -m exactgym`."""

from exactgym.experiments.cli import main

if __name__ == "__main__":
    main()
