"""Build the manual as a site that works offline: `python docs/tools/build.py [FOLDER]`.

Zensical runs in strict mode, so a broken link, anchor or reference fails the build. So does a
docstring that disagrees with its signature. The build works on a copy of the pages, in which each
linked file from outside `docs/` has become a page too.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
DOCS = TOOLS.parent
ROOT = DOCS.parent
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")
LANGUAGES = {".py": "python", ".toml": "toml", ".yml": "yaml", ".sh": "sh"}

# Browsers start no worker from a file:// address, but they do from a blob. Zensical would fetch a
# shim from another host, unless the name of one of ours contains "iframe-worker".
SEARCH_SHIM = """\
if (location.protocol === "file:") {
  const script = URL.createObjectURL(new Blob([%s]));
  window.Worker = class extends Worker { constructor() { super(script); } };
}
"""


def place_of(source: Path) -> Path:
    """Return where a file of the repository lies among the site's pages."""
    if source.is_relative_to(DOCS):
        return source.relative_to(DOCS)
    path = source.relative_to(ROOT)
    return "files" / (path if path.suffix == ".md" else path.with_name(f"{path.name}.md"))


def stage(source: Path, pages: Path) -> None:
    """Copy a file to the site's pages, and with it all that it links to."""
    target = pages / place_of(source)
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)

    def follow(link: re.Match[str]) -> str:
        linked = (source.parent / link[0]).resolve()
        if not linked.is_file():
            sys.exit(f"{source.relative_to(ROOT)} links to {link[0]}, which is not a file.")
        stage(linked, pages)
        return Path(os.path.relpath(pages / place_of(linked), target.parent)).as_posix()

    if source.suffix == ".md":
        target.write_text(LINK.sub(follow, source.read_text("utf-8")), "utf-8")
    elif target.suffix == ".md":
        title, language = source.relative_to(ROOT).as_posix(), LANGUAGES.get(source.suffix, "text")
        target.write_text(
            f"# `{title}`\n\n```{language}\n{source.read_text('utf-8')}```\n", "utf-8"
        )


def stage_package(package: Path) -> None:
    """Copy the source alone. The repository's root is the package, but it also holds `.venv`."""
    package.mkdir(parents=True)
    for path in ROOT.iterdir():
        if (path / "__init__.py").exists():
            shutil.copytree(path, package / path.name, ignore=shutil.ignore_patterns("__pycache__"))
        elif path.suffix in (".py", ".pyi"):
            shutil.copy(path, package)


def build(site: Path) -> None:
    """Write the site to a folder, in place of any site that is there."""
    if site.exists() and any(site.iterdir()) and not (site / "iframe-worker.js").exists():
        sys.exit(f"{site} holds something other than the site. Name a new or empty folder.")
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        for page in sorted(DOCS.rglob("*.md")):
            stage(page, project / "docs")
        stage_package(project / "source/exactgym")
        shutil.copy(TOOLS / "style.css", project / "docs")
        for name in ("zensical.toml", "mathml.py"):
            shutil.copy(TOOLS / name, project)

        command = [sys.executable, "-m", "zensical", "build", "--strict"]
        done = subprocess.run(command, cwd=project, stderr=subprocess.PIPE, encoding="utf-8")
        if done.returncode or "griffe:" in done.stderr:  # Zensical lets faulty docstrings pass
            sys.exit(done.stderr or done.returncode)

        (worker,) = project.glob("site/assets/javascripts/workers/search.*.js")
        shim = SEARCH_SHIM % json.dumps(worker.read_text("utf-8"))
        (project / "site/iframe-worker.js").write_text(shim, "utf-8")
        shutil.rmtree(site, ignore_errors=True)
        shutil.move(project / "site", site)
    print(f"Open {site / 'index.html'}")


if __name__ == "__main__":
    build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "site")
