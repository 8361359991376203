"""A question above the picture, with a button for each of two answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from html import escape

from flownb.canvas.widget.parts import Parts, show
from flownb.masking import mask_text


class Question:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._answers: list[Callable[[], object]] = []
        self.widget = parts.box([], "flow-question flow-row flow-hidden")

    def ask(self, question: str, answers: Mapping[str, Callable[[], object]]) -> None:
        if not self.widget.children:  # most canvases never ask
            buttons = [
                self._parts.button(name, partial(self._answer, at))
                for at, name in enumerate(("yes", "no"))
            ]
            self.widget.children = [self._parts.html("", "flow-gap"), *buttons]
        text, *buttons = self.widget.children
        text.value = escape(mask_text(question)).replace("\n", " ")
        for button, label in zip(buttons, answers, strict=True):
            button.description = label
        self._answers = list(answers.values())
        show(self.widget, True)

    def _answer(self, which: int) -> None:
        answers = self._answers
        self.close()
        if answers:  # else it is the second of a double click
            answers[which]()

    def close(self) -> None:
        self._answers = []
        show(self.widget, False)
