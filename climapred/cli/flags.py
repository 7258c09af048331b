"""The flags that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, Token, convert

if TYPE_CHECKING:
    Place = str
else:
    # Always text, since a Path would mangle a URL. Naming Path makes the shell complete file names.
    Place = str | Path

# A glob that the shell has expanded arrives as several words after one flag.
Places = Annotated[list[Place] | None, Parameter(consume_multiple=True)]
Variables = Annotated[list[str] | None, Parameter(name="--var")]
Degrees = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


def _split(kind: Any, tokens: Sequence[Token]) -> Any:
    return convert(
        kind, [token.evolve(value=word.strip()) for token in tokens for word in token.value.split(",")]
    )


COMMAS = Parameter(converter=_split)
"""Lets a flag that repeats take `a,b` too, as --var does."""


def _whole(kind: Any, tokens: Sequence[Token]) -> Any:
    # cyclopts would round a fraction without a word.
    if not all(word.strip().lstrip("+-").isdecimal() for token in tokens for word in token.value.split(",")):
        raise ValueError("It must be a whole number.")
    return _split(kind, tokens)


WHOLE = Parameter(converter=_whole)
Whole = Annotated[int | None, WHOLE]
Seed = Annotated[int, WHOLE]


def source_of(places: Sequence[str]) -> str | Sequence[str]:
    """The places that a command was given, as the Python functions take them."""
    return places[0] if len(places) == 1 else places
