"""The command line, runs, studies, statistics and reports."""

__all__: list[str] = []
