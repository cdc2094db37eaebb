"""Tuples, lists and dicts of values, as a flat list and a structure that can be a key."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from .errors import TraceError

#: None for a leaf, or the container's type, its keys and its children.
Structure: TypeAlias = "tuple[type, tuple[Any, ...], tuple[Structure, ...]] | None"


def _flatten(tree: Any, leaves: list[Any]) -> Structure:
    if isinstance(tree, tuple | list):
        return type(tree), (), tuple([_flatten(child, leaves) for child in tree])
    if isinstance(tree, dict):
        return dict, tuple(tree), tuple([_flatten(child, leaves) for child in tree.values()])
    leaves.append(tree)
    return None


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _flatten(tree, leaves)


def _unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    values = [_unflatten(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, values, strict=True))
    return kind(*values) if hasattr(kind, "_fields") else kind(values)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _unflatten(structure, iter(leaves))


def flatten_like(structure: Structure, tree: Any, name: str, whole: str = "the state") -> list[Any]:
    """What `tree` has in the places of the structure's leaves. A list may stand for a tuple."""
    if structure is None:
        return [tree]
    kind, keys, children = structure
    if kind is dict and isinstance(tree, dict) and set(tree) == set(keys):
        tree = [tree[key] for key in keys]
    elif kind is dict or not isinstance(tree, tuple | list) or len(tree) != len(children):
        wanted = f"the keys {list(keys)}" if kind is dict else f"{len(children)} values"
        raise TraceError(f"{name} does not match {whole}; give {wanted}")
    pairs = zip(children, tree, strict=True)
    return [leaf for child, value in pairs for leaf in flatten_like(child, value, name, whole)]
