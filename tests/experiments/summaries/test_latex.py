import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from made_studies import BASE, made_runs, made_sweep
from scipy import stats

from exactgym.experiments.reports.comparison import by_game, grouped
from exactgym.experiments.reports.export import rows_of
from exactgym.experiments.reports.tables import main_table
from exactgym.experiments.reports.verdict import Contest
from exactgym.experiments.summaries.latex import to_latex

REGRETS = [0.0112, 0.0123, 0.0134, 0.0171, 0.0345]
LABELS = [
    "λ=0.9 β Δ µ ϵ ς Ω Α naïve Łódź ą ≤ x² 中文 😀 Я ﬁ \u0301\u200b\x00",
    "[x] *" + "".join(map(chr, range(32, 127))) + " \\input{nothing} ^^41 -3 \n\n %",
    "*W" * 60,
    "a label of many words " * 8,
]
ESTIMATED = {"half": 0.01, "sampled_value": 0.5}
STUDIES = {
    "labels": lambda: [run for label in LABELS for run in made_runs(REGRETS, agent=label)],
    "settings": lambda: made_sweep(
        {f"agent.{'λong_name_' * 3}{i}": [1e-5, 123456.789] for i in range(4)}, lambda *_: 0.02
    ),
    "everything": lambda: [
        *made_runs(REGRETS, game=LABELS[3], agent=LABELS[0], is_upper_bound=True, **ESTIMATED),
        *made_runs(REGRETS, game=LABELS[2], scored="as given", greedy_value=None, half=0.01),
        *made_runs([float("inf")], game=LABELS[2], agent=LABELS[1], optimal=-12345.6),
        *made_runs(REGRETS, game=LABELS[2], agent="b"),
    ],
    "long": lambda: made_sweep({"agent.n": list(range(100))}, lambda n: 0.02, 1),
    "empty": list,
}


def latex(runs):
    games = by_game(grouped(rows_of(runs)))
    return to_latex(main_table([Contest(groups, BASE) for groups in games.values()]))


def test_a_regret_is_given_as_iqm_low_high_to_sensible_digits():
    (found,) = re.findall(r"(0\.\d+) \[(0\.\d+), (0\.\d+)\]", latex(made_runs(REGRETS)))
    peer = stats.bootstrap(
        [REGRETS], lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=0
    )
    assert found[0] == "0.0143" == f"{sum(REGRETS[1:4]) / 3:.4f}"
    assert list(map(float, found[1:])) == pytest.approx(peer.confidence_interval, abs=2e-3)


def test_a_sweep_keeps_each_interval_beside_its_number():
    grid = {"agent.gae_lambda": [0, 0.95], "agent.entropy_bonus": [0.001, 0.1]}
    runs = made_sweep(grid, lambda lam, _: 0.03 - lam / 50)
    runs = [replace(s, run=replace(s.run, sampled_value=s.run.value - 0.1)) for s in runs]
    assert len(re.findall(r"& 0\.\d+ \[0\.\d+, 0\.\d+\] &", latex(runs))) == 4


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.slow
def test_the_table_compiles_and_fits_an_article(name, tmp_path):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        assert not os.environ.get("EXACTGYM_REQUIRE_BROWSER")
        pytest.skip("needs pdflatex and pdftotext on the PATH")
    (tmp_path / "table.tex").write_text(source := latex(STUDIES[name]()), "ascii")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        r"Before. \input{table} After.\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    status = subprocess.run(command, cwd=tmp_path, capture_output=True).returncode
    log = (tmp_path / "paper.log").read_text("latin-1")
    assert (status, re.findall(r"^(?:!|Overfull|Missing character).*", log, re.M)) == (0, [])
    text = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, text=True)
    if name == "labels":
        assert all(words in text for words in ("λ=0.9", "β", "[U+4E2D]", "input{nothing}"))
    numbers = re.findall(r"\d\.\d+", re.sub(r"\{[\d.]+em\}", "", source))
    assert not re.search(r"\d\\allowbreak{}\.", source) and all(n in text for n in numbers)
    if name == "long":
        assert set(map(str, range(100))) <= set(text.split())
