"""The parts of a study's report: its verdict, its tables, its figures and its page."""
