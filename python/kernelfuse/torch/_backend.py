"""The backend of torch.compile."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

# These fill the table of lowerings.
from . import _collectives, _layouts, _pointwise, _recurrence  # noqa: F401
from ._corrections import EarlyCorrections, restrides_after_update
from ._decompositions import get_table
from ._partition import Partition


class Backend:
    """Pass one of your own to `torch.compile` to see what became of a model's ops."""

    def __init__(self) -> None:
        #: How often each op stands in the graphs so far, forward and backward.
        self.fused: Counter[str] = Counter()
        self.left: Counter[str] = Counter()
        #: How many programs the fused ones have become.
        self.groups = 0

    def __call__(self, module: GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        if restrides_after_update(module):
            self.left.update(
                str(node.target) for node in module.graph.nodes if node.op.startswith("call")
            )
            return module.forward
        compiler = aot_autograd(
            fw_compiler=self._compile,
            decompositions=get_table(),
            partition_fn=min_cut_rematerialization_partition,
            keep_inference_input_mutations=True,
        )
        with EarlyCorrections():
            compiled: Callable[..., Any] = compiler(module, examples)
        return compiled

    def _compile(self, module: GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        module.graph.eliminate_dead_code()
        partition = Partition(module)
        self.fused += partition.fused
        self.left += partition.left
        self.groups += partition.groups
        # It takes a list and empties it, so that what was saved for a backward pass is freed early.
        graph = partition.module.graph
        graph.set_codegen(torch.fx.graph._BoxedCodeGen())
        partition.module.recompile()
        forward = partition.module.forward

        def run(arguments: list[Any]) -> Any:
            with torch.no_grad():
                return forward(arguments)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run


backend = Backend()
