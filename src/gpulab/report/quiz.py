"""A lesson's questions that have choices: reading an answer, and keeping the score."""

from string import ascii_lowercase

from gpulab.runner.results import Question


def lettered(question: Question) -> dict[str, str]:
    return dict(zip(ascii_lowercase, question.choices, strict=False))


def chosen(question: Question, typed: str) -> str | None:
    """The choice with this letter, or with this text."""
    typed = typed.strip().lower()
    by_text = {choice.lower(): choice for choice in question.choices}
    return lettered(question).get(typed.rstrip(".)")) or by_text.get(typed)
