"""Built-in rules with one change to their source: a guard dropped, or a number changed."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from pkgutil import walk_packages
from random import Random
from types import ModuleType

import rewrites
from eqsat.authoring.proving.prove import Prover
from eqsat.authoring.soundness.search import check_rule
from rewrites.language import Rule
from rewrites.registry import built_in_rules, rules_in


def judged(rule: Rule) -> tuple[str, str]:
    """The statuses from the two commands, as a user's file would get them.

    Without `declines`, which would give a dropped guard away. The proof is not helped by the check
    that it otherwise ends with, and a check counts only with a counterexample.
    """
    rule = replace(rule, declines=())
    verdict = check_rule(rule)
    check = (
        "untested" if verdict.status == "wrong" and not verdict.counterexample else verdict.status
    )
    return Prover(rule, is_wide=True).proof().status, check


def mutants(seed: int) -> Iterator[tuple[str, Rule]]:
    """In an order that the seed fixes, each with its change."""
    random, built_in, sites = Random(seed), set(built_in_rules()), []
    for found in sorted(walk_packages(rewrites.__path__, "rewrites."), key=lambda m: m.name):
        module = sys.modules[found.name]
        for rule in (rule for rule in rules_in(module) if rule in built_in):
            count = len(_sites(_parsed(module), rule.name))
            sites += [(module, rule.name, at) for at in range(count)]
    random.shuffle(sites)
    for module, name, at in sites:
        tree = _parsed(module)
        change = _spoil(*_sites(tree, name)[at])
        namespace = dict(vars(module))
        exec(compile(ast.fix_missing_locations(tree), module.__name__, "exec"), namespace)
        yield change, namespace[name]


def _parsed(module: ModuleType) -> ast.Module:
    return ast.parse(Path(module.__file__ or "").read_text(encoding="utf-8"))


def _sites(tree: ast.Module, name: str) -> list[tuple[ast.AST, int]]:
    """In the rule's function, and in those of its file that it names."""
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    if name not in functions:
        return []
    used = {
        node.id for x in functions[name].body for node in ast.walk(x) if isinstance(node, ast.Name)
    }
    sites: list[tuple[ast.AST, int]] = []
    for function in (name, *sorted(used & functions.keys())):
        for node in (node for line in functions[function].body for node in ast.walk(line)):
            match node:
                case ast.Call(func=ast.Attribute(attr="when"), args=guards):
                    sites += [(node, at) for at in range(len(guards))]
                case ast.Call(func=ast.Name(id="require")):
                    sites.append((node, 0))
                case ast.Constant(value=value) if type(value) in (int, float):
                    sites.append((node, 0))
    return sites


def _spoil(node: ast.AST, at: int) -> str:
    if isinstance(node, ast.Constant):
        old = node.value
        assert isinstance(old, int | float)
        node.value = old + 1 if isinstance(old, int) or not old else old * 2
        return f"{old} becomes {node.value} in line {node.lineno}"
    assert isinstance(node, ast.Call)
    guard = node.args[at]
    if isinstance(node.func, ast.Name):
        node.args[at] = ast.Constant(True)
    else:
        del node.args[at]
    return f"without `{ast.unparse(guard)}`"
