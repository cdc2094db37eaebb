"""The backend of torch.compile."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.compile_utils import fx_graph_cse
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from .._runtime.calls import Call
from . import _lowerings  # noqa: F401
from ._ahead import compile_ahead
from ._approximations import mark_hidden
from ._corrections import EarlyCorrections, restrides_after_update
from ._decompositions import get_table
from ._dropout import expose_dropouts
from ._groups import Group
from ._memory import renew_views
from ._partition import Partition
from ._products import order_products, pad_products
from ._saved import drop_derivable
from ._scans import ScanGradients


def _part_passes(joint: GraphModule, *arguments: Any, **options: Any) -> Any:
    pad_products(joint.graph)
    # The partitioner merges equal nodes, which must not have different marks.
    joint.graph.eliminate_dead_code()
    joint.graph = fx_graph_cse(joint.graph)
    renew_views(joint.graph)
    mark_hidden(joint.graph)
    forward, backward = min_cut_rematerialization_partition(joint, *arguments, **options)
    drop_derivable(forward, backward, options["num_fwd_outputs"])
    order_products(backward.graph)
    return forward, backward


def _build(partition: Partition) -> Callable[[list[Any]], Any]:
    """It takes a list and empties it, so that what was saved for a backward pass is freed early."""
    partition.module.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    partition.module.recompile()
    return partition.module.forward


class Backend:
    """A backend for `torch.compile` that records what it did with a model's operators.

    `torch.compile(model, backend="kernelfuse")` uses the shared instance,
    `kernelfuse.torch.backend`. Make your own to see the counts for one model, or to set `fastmath`.
    The counts cover all graphs that it has compiled so far, forward and backward.

    Args:
        fastmath: Whether divisions and a few functions of float32 are approximate on a GPU, as in
            `kf.jit`.

    Attributes:
        fused: A `Counter` of the operators that Kernelfuse compiled, by name.
        left: A `Counter` of the operators that were left to PyTorch.
        launched_by_torch: The same as `left`, without views, which launch no kernel.
        groups: The number of programs that the fused operators became.

    Example:
        >>> from kernelfuse.torch import Backend
        >>> backend = Backend()
        >>> torch.compile(lambda x: (x @ x).cumsum(1), backend=backend)(torch.ones(2, 2))
        tensor([[2., 4.],
                [2., 4.]])
        >>> list(backend.fused), list(backend.left)
        (['aten.cumsum.default'], ['aten.mm.default'])
    """

    def __init__(self, *, fastmath: bool = False) -> None:
        self._fastmath = fastmath
        self.fused: Counter[str] = Counter()
        self.left: Counter[str] = Counter()
        self.launched_by_torch: Counter[str] = Counter()
        self.groups = 0
        self._alive: WeakValueDictionary[int, Group] = WeakValueDictionary()

    def _list_programs(self) -> list[tuple[int, Call]]:
        return [(number, group.latest) for number, group in self._alive.items() if group.latest]

    def count_launches(self) -> int:
        """Returns the number of kernels launched by the latest call of each program, in total.

        PyTorch's own kernels are not counted, and a call under `kf.reference` launches none.

        >>> from kernelfuse.torch import Backend
        >>> backend = Backend()
        >>> f = torch.compile(lambda x: x.exp() * x + 1, backend=backend)
        >>> _ = f(torch.ones(8))
        >>> backend.count_launches()
        1
        """
        return sum(each.count_launches() for _, each in self._list_programs())

    def explain(self) -> str:
        """Returns a report: the launches, what was left to PyTorch, and what fused and why.

        >>> from kernelfuse.torch import Backend
        >>> backend = Backend()
        >>> f = torch.compile(lambda x: (x @ x).cumsum(1), backend=backend)
        >>> _ = f(torch.ones(2, 2))
        >>> print(backend.explain())
        1 launch... Left to PyTorch: 1 aten.mm.default...
        """
        left = ", ".join(f"{count} {op}" for op, count in self.launched_by_torch.most_common())
        summary = f"{self.count_launches()} launches. Left to PyTorch: {left or 'nothing'}.\n"
        programs = (f"\nProgram {at}: {each.explain()}" for at, each in self._list_programs())
        return summary + "".join(programs)

    def __call__(self, module: GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        if restrides_after_update(module):
            calls = [str(node.target) for node in module.graph.nodes if node.op.startswith("call")]
            self.left.update(calls)
            self.launched_by_torch.update(calls)
            return module.forward
        compiler = aot_autograd(
            fw_compiler=self._compile,
            bw_compiler=self._compile_backward,
            inference_compiler=self._compile_whole,
            decompositions=get_table(),
            partition_fn=_part_passes,
            keep_inference_input_mutations=True,
        )
        with EarlyCorrections(), ScanGradients():
            compiled: Callable[..., Any] = compiler(module, examples)
        return compiled

    def _compile_whole(self, module: GraphModule, examples: Sequence[Any]) -> Any:
        pad_products(module.graph)
        mark_hidden(module.graph)
        return self._compile(module, examples)

    def _compile_backward(self, module: GraphModule, examples: Sequence[Any]) -> Any:
        context = torch._guards.TracingContext.try_get()
        donated = context and context.fw_metadata and context.fw_metadata.bw_donated_idxs
        return self._compile(module, examples, donated or ())

    def _compile(
        self, module: GraphModule, _: Sequence[Any], donated: Collection[int] = ()
    ) -> Callable[[list[Any]], Any]:
        module.graph.eliminate_dead_code()
        exposed = expose_dropouts(module)
        partition = Partition(exposed, fastmath=self._fastmath, donated=donated)
        self.fused += partition.fused
        self.left += partition.left
        self.launched_by_torch += partition.launched
        self._alive.update(enumerate(partition.groups, self.groups))
        self.groups += len(partition.groups)
        forward = _build(partition)
        # In a CUDA graph, only PyTorch's own kernels can reach its generator.
        captured = functools.cache(lambda: _build(Partition(module, fastmath=self._fastmath)))

        pending = [*partition.groups]

        def run(arguments: list[Any]) -> Any:
            with torch.no_grad():
                if pending:
                    groups, pending[:] = [*pending], ()
                    compile_ahead(groups)
                if exposed is not module and torch.cuda.is_current_stream_capturing():
                    return captured()(arguments)
                return forward(arguments)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run


backend = Backend()
backend.__doc__ = """The shared `Backend`, which `torch.compile` finds by the name "kernelfuse".

Using it by name needs no import.

>>> torch.compile(lambda x: (2 * x).cumsum(0), backend="kernelfuse")(torch.ones(3))
tensor([2., 4., 6.])
"""
