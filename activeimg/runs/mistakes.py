"""Mistakes in settings, in the words of the manual instead of pydantic's."""

from collections.abc import Mapping, Sequence
from typing import Any

from activeimg.errors import suggestion

Mistake = Mapping[str, Any]
"""An item of `ValidationError.errors()`."""

# By pydantic's type of error, or else by that type's first word
WANTED = {
    "greater_than": "more than {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "less than {lt}",
    "less_than_equal": "at most {le}",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
    "literal": "{expected}",
    "finite": "a finite number",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "none": "null",
    "missing": "a longer list",
    **dict.fromkeys(("tuple", "list", "set"), "a list, as in [1, 2]"),
    **dict.fromkeys(("model", "dict"), "a section of keys and values"),
}


def explain(mistakes: Sequence[Mistake], keys: list[str]) -> str:
    """A sentence on the first mistake. `keys` are all the dotted keys that exist."""
    first = mistakes[0]
    path = [str(part) for part in first["loc"]]
    if first["type"] in ("extra_forbidden", "invalid_key"):
        return _unknown(path, keys)
    key = _key(first, keys)
    if first["type"] == "missing" and key == ".".join(path):
        return f"{key} is missing."
    # A key that takes several forms has a mistake for each.
    same = [x for x in mistakes if _key(x, keys) == key]
    if ours := next((x for x in same if x["type"] == "value_error"), None):
        first, problem = ours, str(ours["ctx"]["error"])
    else:
        first = max(same, key=lambda x: len(x["loc"]))
        wanted = dict.fromkeys(_wanted(x) for x in same if x["input"] is first["input"])
        problem = f"it must be {', or '.join(wanted)}"
    if not key:
        return f"{problem}."
    value = first["input"]
    shown = "empty" if value is None else "wrong" if isinstance(value, dict) else repr(value)
    is_item = any(isinstance(part, int) for part in first["loc"]) and first["type"] != "missing"
    return f"{'A value in ' * is_item}{key} is {shown}: {problem}."


def _key(mistake: Mistake, keys: list[str]) -> str:
    """Its location, less the places within a value and the names of types."""
    path = [str(part) for part in mistake["loc"]]
    while path and ".".join(path) not in keys:
        path.pop()
    return ".".join(path)


def _wanted(mistake: Mistake) -> str:
    kind = mistake["type"]
    words = WANTED.get(kind) or WANTED.get(kind.split("_")[0], "another kind of value")
    return words.format(**mistake.get("ctx", {}))


def _unknown(path: list[str], keys: list[str]) -> str:
    key = ".".join(path)
    elsewhere = [known for known in keys if known.endswith(f".{path[-1]}")]
    hint = f" Did you mean '{elsewhere[0]}'?" if elsewhere else suggestion(key, keys)
    siblings = [known for known in keys if known.split(".")[:-1] == path[:-1]]
    return f"Unknown setting '{key}'." + (hint or f" Use one of {', '.join(siblings)}.")
