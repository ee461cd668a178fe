"""What is proved of the built-in rules, stored so that the reference need not prove it again."""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from eqsat.authoring.verdict import Bounds, RuleVerdict
from rewrites.language import Rule

PATH, VERSION = Path(__file__).with_name("record.json"), 1


def _fingerprint(rule: Rule, identity: str) -> str:
    return sha256(f"{rule.numerics.name} {identity}".encode()).hexdigest()[:12]


@cache
def _entries() -> dict[str, dict[str, Any]]:
    return json.loads(PATH.read_text(encoding="utf-8"))["rules"]


def recorded(rule: Rule, identity: str) -> RuleVerdict | None:
    """None for a user's rule, and for one that reads otherwise than when it was recorded."""
    entry = _entries().get(rule.name)
    if not (rule.is_built_in and entry and entry["rule"] == _fingerprint(rule, identity)):
        return None
    bounds = entry["bounds"] and Bounds(**entry["bounds"])
    return RuleVerdict.of(rule, entry["status"], entry["reason"], bounds=bounds)


def store(proofs: Mapping[Rule, tuple[str, RuleVerdict]], kept: Iterable[Rule]) -> None:
    """Each proof comes with its rule's identity. One rule is one line."""
    entries = {rule.name: _entries()[rule.name] for rule in kept if rule.name in _entries()}
    for rule, (identity, proof) in proofs.items():
        entries[rule.name] = {
            "rule": _fingerprint(rule, identity),
            "status": proof.status,
            "reason": "" if proof else proof.reason,
            "bounds": proof.to_dict()["bounds"],
        }
    lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(entries.items()))
    PATH.write_text(f'{{"version": {VERSION}, "rules": {{\n{lines}\n}}}}\n', encoding="utf-8")
    _entries.cache_clear()
