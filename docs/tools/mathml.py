"""A Markdown extension that turns `$...$` and `$$...$$` into MathML, which needs no script."""

import re

from latex2mathml.converter import convert
from markdown import Extension, Markdown
from markdown.inlinepatterns import InlineProcessor

DISPLAY = r"\$\$(.+?)\$\$"
INLINE = r"(?<![\w$\\])\$(?!\s)([^$\n]+?)(?<!\s)\$(?![\w$])"
AFTER_CODE_BEFORE_ESCAPES = 185  # Python-Markdown's priorities for those are 190 and 180


class Formula(InlineProcessor):
    """Replaces each match of a pattern by its MathML."""

    def __init__(self, pattern: str, display: str, md: Markdown) -> None:
        super().__init__(pattern, md)
        self.display = display

    def handleMatch(self, match: re.Match[str], data: str) -> tuple[str, int, int]:
        mathml = convert(match[1].strip(), display=self.display)
        return self.md.htmlStash.store(mathml), match.start(), match.end()


class MathML(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        patterns = md.inlinePatterns
        patterns.register(Formula(DISPLAY, "block", md), "display", AFTER_CODE_BEFORE_ESCAPES + 1)
        patterns.register(Formula(INLINE, "inline", md), "inline", AFTER_CODE_BEFORE_ESCAPES)


def makeExtension() -> MathML:
    return MathML()
