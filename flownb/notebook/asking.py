"""Asks the user a question, where there is one to answer."""

from __future__ import annotations

import sys

from IPython.core.error import StdinNotImplementedError
from IPython.core.interactiveshell import InteractiveShell

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


def ask(shell: InteractiveShell, question: str, default: bool) -> bool | None:
    """None if nobody can answer."""
    if not hasattr(shell, "kernel") and not (sys.stdin and sys.stdin.isatty()):
        return None
    prompt = f"{question} {'[Y/n]' if default else '[y/N]'} "
    try:
        while (answer := input(prompt).strip().lower()) and answer not in _ANSWERS:
            prompt = f"{question.splitlines()[-1]} Type y or n: "
    except (StdinNotImplementedError, EOFError):
        return None
    return _ANSWERS.get(answer, default)
