"""PyTorch's own functions on traced arrays.

One runs on fake tensors, which shows the ATen ops that it is made of. The backend's table lowers
those. Sizes are symbols meanwhile, and what PyTorch asks of them becomes guards of the trace.
"""

import contextlib
import functools
import logging
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp.decompositions import native_batch_norm
from torch._dynamo.source import ConstantSource
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from .._ir.errors import TraceError
from .._ir.operators import ops
from .._ir.sizes import Number, Size, is_symbolic
from .._tracing.array import Array
from .._tracing.emitting import as_tensor, concrete
from .._tracing.operands import as_array, require_traced
from .._tracing.replays import method
from .._tracing.storage import TorchShape
from .._tracing.strides import is_packed, pack
from .._tracing.trace import current
from ._corrections import EarlyCorrections
from ._decompositions import get_rewrites
from ._launch import TORCH
from ._lowerings import LOWERINGS
from ._registry import evaluate, find_overloads, is_plain

#: Of the functions that give no tensor, those whose answer a fake one knows.
_QUESTIONS = (
    "dim ndimension numel nelement element_size is_floating_point is_complex is_signed "
    "result_type is_same_size get_device"
)
#: By the name of their class in SymPy. Others are evaluated on constants.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": operator.pow,
    "PowByNatural": operator.pow,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "ToFloat": lambda x: x * 1.0,
    "Max": max,
    "Min": min,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "And": lambda *terms: all(terms),
    "Or": lambda *terms: any(terms),
    "Not": operator.not_,
}


def _add_product(bias: Array, a: Array, b: Array, beta: Any = 1, alpha: Any = 1) -> Any:
    """It rounds once, and ignores a term whose factor is 0, even a NaN."""
    dtype = a.dtype
    bias, a, b = (x.astype(dtype.wide) for x in (bias, a, b))
    beta, alpha = (int(x) if dtype.kind in "iu" else x for x in (beta, alpha))
    total = ops.zeros_like(a @ b) if alpha == 0 else a @ b if alpha == 1 else alpha * (a @ b)
    return (total if beta == 0 else total + (bias if beta == 1 else beta * bias)).astype(dtype)


#: The backend leaves these to PyTorch. Here they can be in a step, where nothing else can run them.
_MATRIX_OPS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys(find_overloads("mm.default bmm.default mv.default"), operator.matmul),
    **dict.fromkeys(find_overloads("addmm.default addmv.default baddbmm.default"), _add_product),
}


class _Unfused(Exception):
    pass


class _Symbols:
    """Between the trace's numbers and PyTorch's symbolic ones."""

    def __init__(self, is_static: bool) -> None:
        self.env, self._is_static = ShapeEnv(duck_shape=False), is_static
        self._made: dict[object, Any] = {}
        self._numbers: dict[Any, Number] = {}

    def give(self, x: Any) -> Any:
        if not isinstance(x, Number):
            return x
        # PyTorch takes a symbolic integer to be at least 2.
        is_small = isinstance(x, Size) and x < 2
        if self._is_static or is_small or type(x.hint) not in (int, float):
            return x.fix()
        if x.term not in self._made:
            source, env = ConstantSource(f"number{len(self._made)}"), self.env
            if isinstance(x, Size):
                symbol = env.create_symbol(x.hint, source, DimDynamic.DYNAMIC)
                self._made[x.term] = env.create_symintnode(symbol, hint=x.hint)
            else:
                symbol = env.create_unspecified_symbol(x.hint, source, DimDynamic.DYNAMIC)
                self._made[x.term] = env.create_symfloatnode(symbol, hint=x.hint)
            self._numbers[symbol] = x
        return self._made[x.term]

    def _compute(self, expression: Any) -> Any:
        if expression.is_Symbol:
            return self._numbers[expression]
        if expression.args and (function := _FUNCTIONS.get(type(expression).__name__)):
            return function(*map(self._compute, expression.args))
        known = expression.subs({x: self._numbers[x].fix() for x in expression.free_symbols})
        return bool(known) if known.is_Boolean else int(known) if known.is_integer else float(known)

    def take(self, x: Any) -> Any:
        return self._compute(x.node._expr) if is_symbolic(x) else x

    def guard(self) -> None:
        for each in self.env.guards:
            bool(self._compute(each.expr))


class _Recorder(TorchDispatchMode):
    """Writes down the ops that have lowerings, and opens up the others."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = Graph()
        #: By the id of its tensor, which a node keeps alive.
        self.nodes: dict[int, Node] = {}

    def add(self, value: Any, op: Any, *arguments: Any, **options: Any) -> Node:
        def find(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return self.add(x, None) if is_symbolic(x) else x
            return self.nodes.get(id(x)) or self.add(x, None)

        given, named = tree_map(find, (arguments, options))
        node = self.graph.call_function(op, given, named) if op else self.graph.placeholder("x")
        node.meta["val"] = value
        if isinstance(value, Tensor):
            self.nodes[id(value)] = node
        elif isinstance(value, tuple | list):
            for at, part in enumerate(value):
                self.add(part, operator.getitem, node, at)
        return node

    def _update(self, op: Any, target: Tensor, *rest: Any, **options: Any) -> Tensor:
        name = op._opname.replace("__i", "__") if op._opname.endswith("__") else op._opname[:-1]
        pure = getattr(getattr(torch.ops.aten, name, None), op._overloadname, None)
        if not pure or torch.Tag.inplace_view in op.tags or not op._opname.endswith("_"):
            raise _Unfused(op)
        op(target, *rest, **options)
        with self:
            self.add(None, Array.assign, target, pure(target, *rest, **options))
        return target

    def __torch_dispatch__(self, op: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if op.namespace == "prim" or op._opname.startswith("sym_"):
            return op(*arguments, **options)
        # The batch norms make this for cuDNN's sake, and nothing reads it.
        if op is torch.ops.aten.empty.memory_format and [*arguments[0]] == [0]:
            return op(*arguments, **options)
        # In inference it changes nothing, whatever its schema says.
        if op is torch.ops.aten._native_batch_norm_legit.default and not arguments[5]:
            with self:
                return native_batch_norm(*arguments)
        if op._schema.is_mutable:
            return self._update(op, *arguments, **options)
        if op in _MATRIX_OPS:
            self.add(results := op(*arguments, **options), op, *arguments, **options)
            return results
        if op not in LOWERINGS:
            with self:
                results = op.decompose(*arguments, **options)
                if results is NotImplemented and op in get_rewrites():
                    results = get_rewrites()[op](*arguments, **options)
            if results is NotImplemented:
                raise _Unfused(op)
            return results
        results = op(*arguments, **options)
        node = self.add(results, op, *arguments, **options)
        tensors = [x for x in tree_leaves((results, arguments)) if isinstance(x, Tensor)]
        if not (
            all(is_plain(x, tensors[0].device) for x in tensors) and LOWERINGS[op].accepts(node)
        ):
            raise _Unfused(op)
        return results


@contextlib.contextmanager
def _without_logging() -> Iterator[None]:
    """A fake tensor logs each error before it raises it."""
    logger, drop = logging.getLogger(FakeTensor.__module__), logging.Filter(__name__)
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)


def _make_contiguous(x: Array) -> Array:
    def is_shared() -> bool | None:
        return None if (strides := x.find_strides()) is None else is_packed(x.shape, strides)

    return x.make_view(
        lambda old: old,
        lambda _, new: new,
        lambda _: pack(x.shape),
        is_shared,
        method("contiguous"),
    )


def _trace_directly(name: str, arguments: Sequence[Any]) -> Array | None:
    """What fake tensors would not show, or the table does not hold."""
    if name == "matmul" and len(arguments) == 2:
        product: Array = ops.matmul(*arguments)
        return product
    if len(arguments) == 1 and type(x := arguments[0]) is Array:
        if name in ("detach", "contiguous"):
            return x.detach() if name == "detach" else _make_contiguous(x)
        is_function = isinstance(getattr(np, name, None), np.ufunc) or name in (
            "real",
            "imag",
            "angle",
        )
        if x.dtype.kind == "c" and is_function and name in ops.public:
            made: Array = getattr(ops, name)(x)
            return made
    return None


def trace_call(
    function: Any, arguments: Sequence[Any], options: dict[str, Any], *, is_static: bool = False
) -> Any:
    name, trace = function.__name__, current()
    if not options and (direct := _trace_directly(name, arguments)) is not None:
        return direct
    symbols, recorder, values = _Symbols(is_static), _Recorder(), dict[Node, Any]()
    fakes = FakeTensorMode(shape_env=symbols.env)
    # On a GPU, an RNN cell would call a kernel of PyTorch's, and not show what it is made of.
    device = torch.device("cpu") if name.endswith("_cell") else trace.place.device

    @functools.cache
    def give_array(x: Array) -> Tensor:
        x.require_one_meaning()
        sizes, dtype = [*map(symbols.give, x.shape)], TORCH.spell(concrete(x).dtype)
        with fakes:
            fake = torch.empty(sizes, dtype=dtype, device=device)
        values[recorder.add(fake, None)] = x
        return fake

    def give(x: Any) -> Any:
        if type(x) is TorchShape:
            return tuple(map(symbols.give, x))
        if isinstance(x, Tensor):
            x = as_array(x)
        return give_array(x) if type(x) is Array else symbols.give(x)

    given, named = tree_map(
        give, (list(arguments), options), is_leaf=lambda x: type(x) is TorchShape
    )
    try:
        with _without_logging(), fakes, EarlyCorrections(), recorder:
            result = function(*given, **named)
    except _Unfused as unfused:
        raise TraceError(
            f"{name} needs {unfused.args[0]}, which cannot be fused for these operands; use "
            "kernelfuse's functions, or do this outside the function"
        ) from None
    except (RuntimeError, IndexError, ValueError) as error:
        # Some of PyTorch's functions, such as the RNN cells, take no symbolic sizes.
        if not is_static and symbols.env.var_to_range:
            return trace_call(function, arguments, options, is_static=True)
        cause = str(error).strip().partition("\n")[0]
        raise TraceError(f"{name} refuses these operands ({cause}); change them") from error
    symbols.guard()

    for node in recorder.graph.nodes:
        value = node.meta["val"]
        if node.target is Array.assign:
            target, new = (values[each] for each in node.args)
            require_traced(target).assign(new)
        elif node.target in _MATRIX_OPS:
            given, named = map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = _MATRIX_OPS[node.target](*given, **named)
        elif node.op != "placeholder":
            values[node] = evaluate(node, values.__getitem__)
        elif node not in values:
            values[node] = (
                as_array(value.constant if isinstance(value, FakeTensor) else value)
                if isinstance(value, Tensor)
                else symbols.take(value)
            )

    def take(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return symbols.take(x)
        made = values[recorder.nodes[id(x)]]
        return made if trace.in_body else as_tensor(made)

    has_updated = any(node.target is Array.assign for node in recorder.graph.nodes)
    gives_tensors = any(isinstance(x, Tensor) for x in tree_leaves(result))
    is_in_place = name.endswith("_") and not name.endswith("__")
    if not has_updated and (is_in_place or not (gives_tensors or name in _QUESTIONS.split())):
        raise TraceError(f"a traced array has no {name}; do that outside the function")
    return tree_map(take, result)
