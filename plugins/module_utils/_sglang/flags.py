# SPDX-License-Identifier: GPL-3.0-or-later
"""`args` as people write them become flags, by the grammar of the installed SGLang's own parser."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Mapping
from typing import Any, TypedDict

from .._errors import Refused
from .._secrets import is_secret_flag
from .._values import looks_like_a_version

# Each flag's full name, without dashes, maps to its words. A switch has none.
Flags = dict[str, list[str]]
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_NEGATIVE_NUMBER = re.compile(r"-\d+|-\d*\.\d+")


class Rule(TypedDict, total=False):
    name: str  # An alias has the full name here.
    takes: str  # It is nothing, optional, many or repeats, and absent for one value.
    type: str  # It is int, float or custom, and absent for text.
    choices: list[str]
    deprecated: str
    removed: str  # This is SGLang's own advice.


# A grammar has every spelling that a parser accepts.
Grammar = dict[str, Rule]
# These flags have to be recognised before any SGLang can be asked for its grammar.
WELL_KNOWN: Grammar = {
    **{name: {} for name in ("model-path", "revision", "served-model-name", "chat-template", "config", "host", "port")},
    **{name: {} for name in ("speculative-draft-model-path", "speculative-draft-model-revision")},
    **{name: {} for name in ("api-key", "admin-api-key", "ssl-certfile", "ssl-keyfile", "ssl-keyfile-password")},
    **{name: {} for name in ("reasoning-parser", "tool-call-parser", "tp-size", "dp-size", "pp-size")},
    "model": {"name": "model-path"},
    "speculative-draft-model": {"name": "speculative-draft-model-path"},
    "tensor-parallel-size": {"name": "tp-size"},
    "data-parallel-size": {"name": "dp-size"},
    "pipeline-parallel-size": {"name": "pp-size"},
}


def full_name(written: str, grammar: Grammar) -> str:
    """An unknown or ambiguous name stays as it is, for the real parser to judge."""
    spellings = [written, written.replace("_", "-")]
    known = [spelling for spelling in spellings if spelling in grammar]
    known = known[:1] or [spelling for spelling in grammar if spelling.startswith(spellings[1])]
    names = {grammar[spelling].get("name", spelling) for spelling in known}
    return names.pop() if len(names) == 1 else spellings[1]


def known_name(written: str) -> str:
    """Spell a flag's name out as far as that is possible without a grammar."""
    return full_name(written.strip().lstrip("-"), WELL_KNOWN)


def is_secret(written: str) -> bool:
    return is_secret_flag(known_name(written))


def first_reading(args: Mapping[str, Any]) -> Flags:
    """Read `args` without a grammar, which is exact for the well-known flags."""
    return {known_name(name): [str(value)] for name, value in args.items()}


def interpret(args: Mapping[str, Any], grammar: Grammar) -> Flags:
    flags: Flags = {}
    for written, value in args.items():
        name = full_name(written, grammar or WELL_KNOWN)
        rule = grammar.get(name, _guess(value))
        if rule.get("removed"):
            words: list[str] | None = []
        elif rule.get("takes") == "nothing":
            wanted = _truth(name, value)
            negated = not wanted and f"no-{name}" in grammar
            name, words = (f"no-{name}" if negated else name), ([] if wanted or negated else None)
        elif (
            name in grammar
            and "type" not in rule
            and any(map(looks_like_a_version, value if isinstance(value, list) else [value]))
        ):
            raise Refused(f"--{name} takes text, and YAML has read it as the number {value}: put it in quotes")
        else:
            words = _words(name, value, rule)
        if words is not None and flags.setdefault(name, words) != words:
            raise Refused(f"args sets --{name} twice, with different values")
    return flags


def argv(flags: Flags, grammar: Grammar) -> list[str]:
    line = []
    for name, words in flags.items():
        repeats = grammar.get(name, {}).get("takes") == "repeats"
        groups = [[word] for word in words] if repeats else [words]
        for group in groups:
            # As a word of its own, such a value would be read as a flag.
            joined = len(group) == 1 and group[0].startswith("-")
            line += [f"--{name}={group[0]}"] if joined else [f"--{name}", *group]
    return line


def meaning(name: str, words: list[str], grammar: Grammar) -> str:
    """Return text that is equal for equal values, however they were written."""
    values = [_value(word, grammar.get(name, {}).get("type")) for word in words]
    return values[0] if len(values) == 1 else json.dumps(values, ensure_ascii=False) if values else "true"


def objections(flags: Flags, grammar: Grammar) -> list[str]:
    """Name every flag and value that the parser would refuse. The parser itself stops at the first."""
    current = [name for name, rule in grammar.items() if not rule.get("removed")]
    found: list[str] = []
    doubts: list[str] = []
    for name, words in flags.items():
        rule = grammar.get(name)
        if rule is None:
            longer = [spelling for spelling in current if spelling.startswith(name)]
            found.append(f"unrecognized flag --{name}.{_hint(longer or _near(name, current), '--')}")
        elif rule.get("removed"):
            found.append(rule["removed"])
        elif rule.get("choices"):
            for word in sorted(set(words) - set(rule["choices"])):
                advice = _hint(_near(word, rule["choices"])) or f" Choose from {', '.join(rule['choices'])}."
                # A converter may turn it into a choice, which only the parser can tell.
                (doubts if "type" in rule else found).append(f"invalid choice {word!r} for --{name}.{advice}")
    return found and found + doubts


def is_value(word: str) -> bool:
    """Tell whether argparse takes the word for a value, not for a flag."""
    spaced = " " in word and not re.match(r"--[\w-]+=", word)
    return not word.startswith("-") or word == "-" or spaced or bool(_NEGATIVE_NUMBER.fullmatch(word))


def number(flags: Flags, name: str, default: float) -> float:
    """Text that is no number is the real parser's to refuse."""
    try:
        return float(flags[name][0])
    except (KeyError, IndexError, ValueError):
        return default


def value_of(flags: Flags, name: str) -> str | None:
    return next(iter(flags.get(name, ())), None)


def _guess(value: Any) -> Rule:
    return {"takes": "nothing"} if isinstance(value, bool) else {"takes": "many"} if isinstance(value, list) else {}


def _near(word: str, candidates: list[str]) -> list[str]:
    return difflib.get_close_matches(word, candidates, n=3)


def _hint(names: list[str], prefix: str = "") -> str:
    return f" Did you mean {' or '.join(prefix + name for name in names[:4])}?" if names else ""


def _truth(name: str, value: Any) -> bool:
    try:
        return _TRUTHS[str(value).lower()]
    except KeyError:
        raise Refused(f"--{name} is a switch: give it true or false") from None


def _words(name: str, value: Any, rule: Rule) -> list[str] | None:
    takes = rule.get("takes")
    if isinstance(value, list) and takes in ("many", "repeats"):
        words = [_word(name, item, rule) for item in value]
        if takes == "many" and len(words) > 1 and not all(map(is_value, words)):
            raise Refused(f"an item of --{name} starts with a dash, so SGLang would read it as a flag")
        return words or None
    if takes == "optional" and value is True:
        return []
    if takes == "many" and rule.get("type") in ("int", "float") and isinstance(value, str):
        return value.replace(",", " ").split()
    return [_word(name, value, rule)]


def _word(name: str, value: Any, rule: Rule) -> str:
    if not isinstance(value, bool):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # YAML turns on, off, yes and no into booleans before we see them.
    matches = [choice for choice in rule.get("choices", ()) if _TRUTHS.get(choice.lower()) is value]
    if not matches and rule.get("type") != "custom":
        raise Refused(f"--{name} takes a value, but YAML read it as {json.dumps(value)}: put the value in quotes")
    return matches[0] if matches else json.dumps(value)


def _value(word: str, kind: str | None) -> str:
    try:
        if kind in ("int", "float"):
            return str(int(word) if kind == "int" else float(word))
        if word.startswith(("{", "[")):
            return json.dumps(json.loads(word), sort_keys=True, ensure_ascii=False)
    except ValueError:
        pass
    return word
