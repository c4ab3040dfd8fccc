"""Partials the examples in a page of the manual."""

import doctest
import re
import shlex
from pathlib import Path

from .support import command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_examples(page):
    """In the current folder. Python sessions must print what they show; commands must succeed."""
    names = {"__name__": "__main__"}
    for language, code in re.findall(
        r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    ):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "pycon":
            session = doctest.DocTestParser().get_doctest(code, names, page.name, page.name, 0)
            assert (
                not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
                .run(session, clear_globs=False)
                .failed
            )
            names = session.globs
        elif language == "console":
            for line in re.findall(r"^\$ batchmix (.*)", code, re.MULTILINE):
                result = command(*shlex.split(line))
                assert result.returncode == 0, result.stderr
