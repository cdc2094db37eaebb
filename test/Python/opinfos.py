"""Runs PyTorch's OpInfo samples through the backend. As a script, it runs all and gives the counts."""

import collections
import contextlib
import functools
import multiprocessing
import os
import random
import sys
import warnings

import torch
from torch.testing._internal import common_methods_invocations as database
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import kernelfuse.torch
from kernelfuse.torch import _decompositions, _registry

#: PyTorch's decompositions of these must end in ops that fuse. Any other op may be left to it.
DECOMPOSED = """
    _softmax _softmax_backward_data _safe_softmax _log_softmax _log_softmax_backward_data
    native_layer_norm native_layer_norm_backward _fused_rms_norm _fused_rms_norm_backward
    native_dropout_backward
    gelu gelu_backward silu silu_backward mish mish_backward softplus softplus_backward
    elu elu_backward celu leaky_relu leaky_relu_backward hardtanh hardtanh_backward
    hardsigmoid hardsigmoid_backward hardswish hardswish_backward hardshrink softshrink
    threshold threshold_backward sigmoid_backward tanh_backward glu glu_backward
    log_sigmoid_forward log_sigmoid_backward logit logit_backward
    mse_loss mse_loss_backward smooth_l1_loss smooth_l1_loss_backward huber_loss huber_loss_backward
    binary_cross_entropy_with_logits
    frac heaviside isneginf isposinf nan_to_num xlogy deg2rad rad2deg sinc
    aminmax count_nonzero nansum tril triu
    native_group_norm native_batch_norm _native_batch_norm_legit nll_loss
"""
#: Their lowerings take only some arguments. test_backend.py shows that the usual ones fuse.
PARTLY = """
    gather index_select index_add index_put scatter scatter_add embedding avg_pool2d
    max_pool2d_with_indices
"""
#: OpInfos that reach the claimed ops under another name.
OTHER_NAMES = """
    softmax log_softmax _softmax_backward_data nn.functional.layer_norm nn.functional.rms_norm
    nn.functional.logsigmoid nn.functional.softmin nn.functional.relu6 nn.functional.selu nn.functional.normalize
    nn.functional.group_norm nn.functional.batch_norm nn.functional.cross_entropy
    linalg.vector_norm true_divide square positive isfinite reshape flatten unflatten movedim narrow chunk
    __radd__ __rsub__ __rmul__ __rdiv__ __rmod__ __rpow__ __rand__ __ror__ __rxor__
    bool byte char short int long half bfloat16 float double contiguous zero_
"""
#: Their results are random, unspecified, or no tensors.
UNCOMPARABLE = """
    alpha_dropout bernoulli cauchy dropout exponential geometric log_normal normal randn uniform
    empty_like empty_strided new_empty new_empty_strided item
"""
HALVES = (torch.float16, torch.bfloat16)
WORKING_OPS = {
    str(op)
    for op, lowering in _registry.LOWERINGS.items()
    if lowering.role is not _registry.Role.FREE
    and not any(f".{name}." in str(op) for name in PARTLY.split())
}


def is_complex(x):
    return (
        isinstance(x, complex)
        or (isinstance(x, torch.dtype) and x.is_complex)
        or (torch.is_tensor(x) and x.is_complex())
    )


def changes_device(values):
    named = {
        torch.device(x).type for x in values if isinstance(x, str) and x.startswith(("cpu", "cuda"))
    }
    return torch.is_tensor(values[0]) and bool(named - {values[0].device.type})


def widen(wide, x):
    if torch.is_tensor(x):
        return x.to(widen(wide, x.dtype))
    return wide if isinstance(x, torch.dtype) and x in HALVES else x


#: Each reason why a sample is not run, with its test of the OpInfo's name and the sample's values.
EXCLUSIONS = {
    "complex values are left to PyTorch": lambda _, values: any(map(is_complex, values)),
    "a result on another device than the operand is left to PyTorch": lambda _, values: changes_device(values),
    "arange by floats is left to PyTorch": lambda name, values: name == "arange" and any(isinstance(x, float) for x in values),
    "PyTorch's tracing resizes bytes in its own way, before any backend is called": lambda name, values: "interpolate.bi" in name and values[0].dtype == torch.uint8,
    "Dynamo hands no backend a subscript by a mask": lambda name, values: name in ("__getitem__", "index_put") and any(torch.is_tensor(x) and x.dtype == torch.bool for x in values[1:]),
}  # fmt: skip


def claimed_names():
    lowered = {str(op).split(".")[1] for op in _registry.LOWERINGS if str(op).startswith("aten.")}
    lists = {"_foreach_" + name for name in _decompositions.FOREACH.split()}
    return (lowered - set(PARTLY.split())) | lists | set(DECOMPOSED.split())


def list_infos(names):
    lists = [
        getattr(database, f"foreach_{kind}_op_db")
        for kind in ("unary", "binary", "pointwise", "reduce", "other")
    ]
    everything = [*database.op_db, *(info for each in lists for info in each)]
    return {
        info.full_name: info
        for info in everything
        if {info.name, info.name.removeprefix("nn.functional.")} & names
        and info.variant_test_name not in ("complex", "without_cudnn")
    }


CLAIMED = list_infos(claimed_names() | set(OTHER_NAMES.split()))
#: These must agree with eager PyTorch, whether they fuse or not.
INFOS = CLAIMED | list_infos(
    {str(op).split(".")[1] for op in _decompositions.get_table()} - set(UNCOMPARABLE.split())
    | {*PARTLY.split(), "max_pool2d", "instance_norm", "__getitem__", "interpolate"}
)


def draw_samples(name, dtype, device):
    info = INFOS[name]
    torch.manual_seed(0)
    random.seed(0)
    return list(info.sample_inputs(device, dtype)) if dtype in info.supported_dtypes(device) else []


def make_graph(info, sample, convert=lambda value: value):
    """What Dynamo hands a backend for one call. A view is copied, as a view alone needs no kernel."""
    values, structure = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    values = list(map(convert, values))
    places = [at for at, value in enumerate(values) if torch.is_tensor(value)]

    function = info.op
    if info.name.startswith("_foreach"):
        function = (
            info.inplace_variant
            if info.name in ("_foreach_copy", "_foreach_zero")
            else info.method_variant
        )

    def call(*tensors):
        given = list(values)
        for at, tensor in zip(places, tensors, strict=True):
            given[at] = tensor
        arguments, options = pytree.tree_unflatten(given, structure)
        results = function(*arguments, **options)
        return [
            each.clone()
            for each in pytree.tree_leaves(arguments[0] if results is None else results)
        ]

    graph = torch.fx.Graph()
    graph.output(graph.call_function(call, tuple(graph.placeholder(f"x{at}") for at in places)))
    return torch.fx.GraphModule({}, graph), [values[at] for at in places], values


class Recorder(TorchDispatchMode):
    """Notes the ops that eager PyTorch runs. One in place counts as the op that a backend is given."""

    def __init__(self, names):
        super().__init__()
        self.names = names

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        name = str(op).split(".")[1]
        self.names.add(name if name.endswith("__") else name.removesuffix("_"))
        return op(*arguments, **(options or {}))


def run(function, tensors, *, differentiates=False):
    """The results, or the gradients of a weighted sum of them."""
    given = [
        torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device).copy_(x)
        if 0 not in x.stride()
        else x.detach()
        for x in tensors
    ]
    if not differentiates:
        return list(function(*given))
    leaves = [x.requires_grad_() for x in given if x.is_floating_point()]
    results = [y for y in function(*given) if y.requires_grad]
    weights = [
        torch.arange(y.numel(), device=y.device).cos().view(y.shape).to(y.dtype) for y in results
    ]
    return (
        list(torch.autograd.grad(results, leaves, weights, materialize_grads=True))
        if results
        else []
    )


def check_sample(name, sample, reached, *, differentiates=False):
    """Gives "passed", or why the sample is excluded. The ops that it runs are added to `reached`."""
    module, tensors, values = make_graph(INFOS[name], sample)
    for reason, applies in EXCLUSIONS.items():
        if applies(name, values):
            return reason
    names = set()
    try:
        with Recorder(names):
            wanted = run(module, tensors, differentiates=differentiates)
    except (RuntimeError, IndexError, TypeError, ValueError):
        return "eager PyTorch refuses it"
    if "_local_scalar_dense" in names and name in ("narrow", "_foreach_add"):
        return "PyTorch reads a number out of a tensor, before any backend is called"
    backend = kernelfuse.torch.Backend()
    found = run(
        lambda *given: backend(module, given)(*given), tensors, differentiates=differentiates
    )
    # A derivative may need other ops.
    left = {op for op in backend.launched_by_torch if not differentiates or op in WORKING_OPS}
    if name in CLAIMED:
        assert not left, f"fell back on {left}"
        assert backend.groups or not wanted
    if name == "new_empty":
        # Eager PyTorch's elements are whatever the memory held, and ours are zeros.
        wanted = [torch.zeros_like(x) for x in wanted]
    # In 16 bits, eager PyTorch rounds between the steps of some ops, and in 32 bits its fmod overflows.
    # Its own wider result then decides.
    wider = [torch.float32, torch.float64] if any(x.dtype in HALVES for x in tensors) else []
    while True:
        try:
            torch.testing.assert_close(found, wanted, equal_nan=True)
            break
        except AssertionError:
            if not wider:
                raise
        exact = run(*make_graph(INFOS[name], sample, functools.partial(widen, wider.pop(0)))[:2])
        wanted = [x.to(y.dtype) for x, y in zip(exact, wanted, strict=True)]
    reached |= names | {op.split(".")[1] for op in backend.fused if "." in op}
    return "passed"


def check_all(name, dtype, device, numbers=None):
    """Counts the outcomes of the samples with these numbers, or of all. In f64, gradients are checked too."""
    outcomes, reached = collections.Counter(), set()
    has_gradients = dtype == torch.float64 and INFOS[name].supports_autograd
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for number, sample in enumerate(draw_samples(name, dtype, device)):
            if numbers is not None and number not in numbers:
                continue
            for differentiates in [False, True][: 1 + has_gradients]:
                kind = "gradients: " * differentiates
                try:
                    outcomes[
                        kind + check_sample(name, sample, reached, differentiates=differentiates)
                    ] += 1
                except Exception as error:
                    outcomes[
                        f"FAILED {kind}{name} {dtype} {number}: {' '.join(str(error).split())[:300]}"
                    ] += 1
    return outcomes, reached


def check_on(name, dtype, device):
    with kernelfuse.simulate() if device == "sim" else contextlib.nullcontext():
        return check_all(name, dtype, "cpu" if device == "sim" else device)


def main(device="cpu", *names):
    """On the simulator, it runs f64 alone, which has the gradients."""
    os.environ |= {"KERNELFUSE_CACHE_DIR": "", "OMP_NUM_THREADS": "1"}
    jobs = [
        (name, dtype, device)
        for name in names or INFOS
        for dtype in ([torch.float64] if device == "sim" else _registry.TYPES)
    ]
    outcomes, reached = collections.Counter(), set()
    with multiprocessing.get_context("spawn").Pool(len(os.sched_getaffinity(0))) as pool:
        for counts, ops in pool.starmap(check_on, jobs, chunksize=2):
            outcomes += counts
            reached |= ops
    print(f"{len(names or INFOS)} OpInfos on {device}, with PyTorch {torch.__version__}")
    for outcome, count in outcomes.most_common():
        print(f"{count:7} {outcome}")
    print(
        f"Of {len(claimed_names())} claimed ops, no sample reached:",
        *sorted(claimed_names() - reached),
    )
    return any(outcome.startswith("FAILED") for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
