"""Random functions, run plain and under jit. As a script: random_functions.py COUNT [FIRST [DEVICE]]."""

import collections
import contextlib
import multiprocessing
import os
import random
import re
import sys
import types
import warnings

import numpy as np

import kernelfuse as kf

LIBRARIES = ("numpy", "torch", "jax")
TYPES = ["bool", "uint8", "int8", "int16", "int32", "int32", "int64", "float16", "float32", "float32", "float64"]  # fmt: skip
SCALARS = {
    int: [0, 1, 2, 3, -1, -2, 7, 100, 300, -129, 70000],
    float: [0.0, 0.5, -1.5, 2.0, 3.0, 0.1, 300.25],
    bool: [False, True],
    **{kind: [0, 1, 3, 100] for kind in (np.uint8, np.int16, np.int64)},
    **{kind: [0.5, -2, 3] for kind in (np.float16, np.float32, np.float64)},
}
# PyTorch and JAX take these only after a cast or a copy. Under jit, they have NumPy's meaning.
EXTENSIONS = "Index put requires the source and destination dtypes match|can't assign a numpy|refer to a single memory location|overflow was encountered while parsing|too large to convert to int32|out of bounds for int32|without overflow"
NEGATE = kf.jit(lambda x: -x)
FILE = "<random function>"


class Library:
    def __init__(self, name, device):
        self.name, self.device = name, device
        self.types = TYPES + ["bfloat16"] * (name != "numpy")
        if name == "jax":
            self.types = [each for each in self.types if "64" not in each]

    def make(self, values, dtype):
        if self.name == "numpy":
            return values.astype(dtype)
        if self.name == "torch":
            import torch

            return torch.tensor(values).to(self.device, getattr(torch, dtype))
        import jax

        device = jax.devices("gpu" if self.device == "cuda" else "cpu")[0]
        return jax.device_put(values.astype(jax.numpy.dtype(dtype)), device)


class Writer:
    """Writes `f(x, y, i, k, r, state, items)`, which also reads a global, a closure and `self`.

    Its arrays have the shapes (n, m), (m,) and (). What is rounded in an order that a library may
    choose is only returned, so that all else must agree exactly.
    """

    def __init__(self, picker, library):
        self.pick, self.chance = picker.choice, picker.random
        self.is_numpy, self.is_jax = library == "numpy", library == "jax"
        self.names = {2: ["x", "x", "y", "state['m']", "self.w"], 1: ["items[0]", "items[1]", "G", "c"], 0: []}  # fmt: skip
        self.lines = []

    def number(self, depth=0):
        if depth < 2 and self.chance() < 0.3:
            a, b = self.number(depth + 1), self.number(depth + 1)
            forms = ["({} + {})", "({} - {})", "({} * {})", "max({}, {})", "({} // ({} or 2))", "({} % 3 - {})", "({} / 4 + {})", "2 ** -(int({}) % 4)", "abs({})", "round({})", "np.sqrt(4 * x.shape[0] ** 2)"]  # fmt: skip
            return self.pick(forms).format(a, b)
        return self.pick(["k", "k", "r", "r", "RATE", "scale", "self.rate", "state['t']", "x.shape[0]", "2", "0.5", "-3", "True", "np.float32(2)", "np.int16(3)"])  # fmt: skip

    def index(self):
        return self.pick(["0", "1", "-1", "-2", "(x.shape[0] - 1) % 2"])

    def view(self, rank):
        """What can be assigned to."""
        if self.names[rank] and self.chance() < 0.6:
            return self.pick(self.names[rank])
        if rank < 2:
            return f"{self.view(rank + 1)}[{self.index()}]"
        forms = ["{}.T.T", "{}[:]", "{}.reshape(-1).reshape(x.shape)", "{}.T.reshape(x.shape)", "{}.flatten().reshape(x.shape)", "{}[None][0]"]  # fmt: skip
        if self.is_numpy or self.is_jax:
            forms += ["{}[::-1]", "{}.copy()", "{}[:, ::-1].ravel().reshape(x.shape)"]
        return self.pick(forms).format(self.view(2))

    def operand(self, rank, depth):
        return (
            self.number() if self.chance() < 0.5 else self.array(self.pick(range(rank + 1)), depth)
        )

    def array(self, rank, depth=0):
        if depth > 1 or self.chance() < 0.35:
            return self.view(rank)
        a, b = self.array(rank, depth + 1), self.operand(rank, depth + 1)
        if self.chance() < 0.6:
            operator = self.pick(["+", "+", "-", "*", "*", "<", ">=", "=="])
            return f"({a} {operator} {b})" if self.chance() < 0.7 else f"({b} {operator} {a})"
        forms = ["(-{a})", "abs({a})", "{a}.clip({n}, 9)", "({a} if isinstance({n}, int) else {a} + 1)", "({a} if {n} > 1 else {a} * 2)", "({a} * TABLE[f'''row{{int({n}) % 2}}'''])", "({a} if type({n}) is float else {a} * 3)", "scaled({a})"]  # fmt: skip
        if rank:
            forms += ["{a}[..., i]"]
        if self.is_numpy:
            forms += ["np.minimum({a}, {b})", "np.where({a} > 1, {a}, {b})", "np.clip({a}, 0, {n})", "np.square({a})"]  # fmt: skip
        if self.is_numpy or self.is_jax:
            forms += ["{a}.astype('float32')", "({a} > 0).astype('int8')"]
            forms += [self.view(rank + 1) + ".max(0)"] if rank < 2 else []
        return self.pick(forms).format(a=a, b=b, n=self.number())

    def statement(self):
        rank, kind = self.pick([0, 1, 2, 2]), self.chance()
        target, value = self.view(max(rank, 1)), f"own({self.operand(rank, 1)})"
        update, name = self.pick(["+=", "+=", "-=", "*="]), f"v{len(self.lines)}"
        if kind < 0.4:
            self.lines.append(f"{name} = {self.array(rank)}")
            if self.chance() < 0.4:
                self.lines.append(f"{name} {update} {value}")
            self.names[rank].append(name)
        elif kind < 0.7 and self.is_jax:
            self.lines.append(f"{name} = {self.view(1)}.at[{self.pick(['0', '1:', 'i'])}].set({self.operand(0, 1)})")  # fmt: skip
            self.names[1].append(name)
        elif kind < 0.7:
            row, element = self.view(1), f"own({self.operand(0, 1)})"
            forms = [f"{target}[...] = {value}", f"{target}[...] {update} {value}", f"{row}[1:] {update} {element}", f"{row}[0], {row}[1] = {row}[1], {row}[0]", f"{row}[i] = {element}", f"{row}[{self.index()}] {update} {element}"]  # fmt: skip
            if self.is_numpy:
                forms += [f"{row}[i] = {self.view(1)}", f"{row}[1:] += {self.view(1)}[:-1]", f"np.add({target}, {value}, out={target})", f"np.minimum.at({row}, i, {self.number()})"]  # fmt: skip
            self.lines.append(self.pick(forms))
        else:
            forms = [f"state['m'] = {self.array(2)}", f"state['new'] = {self.array(rank)}", "state['t'] += 1", f"state['t'] = {self.number()}", f"items.append({self.array(1)})", "items.reverse()", f"self.w = {self.array(2)}", "self.calls += 1", f"G {update} own({self.operand(0, 1)})", f"c = {self.array(1)}", "RATE = RATE * 2"]  # fmt: skip
            self.lines.append(self.pick(forms))

    def result(self):
        a, b = self.array(self.pick([0, 1, 2])), self.operand(1, 1)
        forms = ["{a}", "{a}", "({a} * 1) / {b}", "{a} % {b}", "{a} // {b}", "{a} ** 2", "{a} & {b}", "{a}.sum()", "{m}.cumsum(0)", "{m}.sum(1) / x.shape[1]", "({m} * 1.0).mean()", "{m}.max()", "{m}.any()", "{n}", "str({n})", "[{a}, {{'key': {n}}}]"]  # fmt: skip
        return self.pick(forms).format(a=a, b=b, m=self.view(2), n=self.number())

    def write(self):
        for _ in range(self.pick([0, 1, 2, 2, 3, 4])):
            self.statement()
        results = [self.result() for _ in range(self.pick([1, 1, 2]))]
        results += [names[-1] for names in self.names.values() if names]
        body = ["global G, RATE", "nonlocal c", *self.lines, f"return {', '.join(results)}"]
        return "\n".join([
            "def scaled(v): return v * RATE",
            "def make(c, scale):",
            " def f(self, x, y, i, k, r, state, items):",
            *("  " + line for line in body),
            " def peek(): return c",
            " def poke(*new):",
            "  nonlocal c, scale",
            "  c, scale = new",
            " return f, peek, poke",
        ])  # fmt: skip


def clone(x):
    return x.clone() if type(x).__module__ == "torch" else x


class World:
    """One copy of a function and all that it can reach. Equal seeds give equal worlds."""

    def __init__(self, source, seed, library, wrap):
        self.seed, self.library, self.scope = seed, library, {"np": np, "__name__": "drawn"}
        # PyTorch leaves an update undefined if its source overlaps its target.
        self.scope["own"] = (lambda x: x) if wrap is kf.jit else clone
        exec(compile(source, FILE, "exec"), self.scope)
        plain, self.peek, self.poke = self.scope["make"](None, None)
        self.function, self.owner = wrap(plain), types.SimpleNamespace(calls=0)

    def call(self, number):
        # Types mostly stay from call to call, so that programs are used again.
        values = random.Random(f"{self.seed} {number}")
        kinds = random.Random(f"{self.seed} types {number if values.random() < 0.2 else ''}")
        common = kinds.choice(self.library.types)
        n, m = values.choice([2, 3, 4]), values.choice([2, 3, 5])

        def array(*shape):
            dtype = common if kinds.random() < 0.75 else kinds.choice(self.library.types)
            elements = [values.randint(-5, 9) for _ in range(np.prod(shape))]
            scale = 0.5 if "float" in dtype else 1
            return self.library.make(np.reshape(elements, shape) * scale, dtype)

        def scalar():
            kind = kinds.choice([int, int, float, *SCALARS])
            return kind(values.choice(SCALARS[kind]))

        whole, turned = array(n + 1, m), array(m, n).T
        x = values.choice([whole[1:], whole[1:], turned])
        y = values.choice([array(n, m), array(n, m), x, whole[:-1]])
        # On a GPU, PyTorch's own check would end the process's use of it.
        beyond = values.random() < 0.05 and self.library.device == "cpu"
        at = self.library.make(np.array([values.randint(-m, m - 1 + beyond) for _ in range(m)]), "int32")  # fmt: skip
        state, items = {"m": values.choice([array(n, m), array(n, m), y]), "t": scalar()}, [array(m), array(m)]  # fmt: skip
        self.owner.w, self.owner.rate = array(n, m), scalar()
        self.scope |= {"G": values.choice([array(m), array(m), items[0], x[0]]), "RATE": scalar()}
        self.scope["TABLE"] = {"row0": scalar(), "row1": scalar()}
        self.poke(array(m), scalar())
        arguments = [x, y, at, scalar(), scalar(), state, items]
        held = [whole, *arguments, *items, state["m"], self.owner.w, self.scope["G"], self.peek()]
        result = self.function(self.owner, *arguments)
        if self.library.device == "cuda":
            # The next call after a kernel has run raises its errors.
            NEGATE(whole[to_numpy(whole).size :] * 1)
        return result, held, vars(self.owner), self.scope["G"], self.scope["RATE"], self.peek()


def to_numpy(x):
    if type(x).__module__ == "torch":
        return (x.double() if x.is_floating_point() else x).numpy(force=True)
    return np.asarray(x, float if "float" in str(x.dtype) else None)


def assert_alike(found, wanted, *, is_exact):
    assert type(found) is type(wanted), (type(found), type(wanted))
    if isinstance(wanted, dict):
        assert list(found) == list(wanted)
        found, wanted = list(found.values()), list(wanted.values())
    if isinstance(wanted, list | tuple):
        assert len(found) == len(wanted)
        for ours, theirs in zip(found, wanted, strict=True):
            assert_alike(ours, theirs, is_exact=is_exact)
    elif hasattr(wanted, "dtype"):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), (found, wanted)
        name = str(wanted.dtype).removeprefix("torch.")
        if name != "bool":
            assert getattr(found, "weak_type", 0) == getattr(wanted, "weak_type", 0), (
                found,
                wanted,
            )
        ours, theirs = to_numpy(found), to_numpy(wanted)
        if is_exact or "float" not in name:
            np.testing.assert_array_equal(ours, theirs)
        else:
            bound = 4 * {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-23, "float64": 2**-52}[name]  # fmt: skip
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            np.testing.assert_allclose(ours, theirs, rtol=bound, atol=bound * largest)
    else:
        assert repr(found) == repr(wanted), (found, wanted)


def draw(seed, device="cpu"):
    library = Library(LIBRARIES[seed % 3], "cuda" if device == "cuda" else "cpu")
    return Writer(random.Random(seed), library.name).write(), library


def check(seed, device="cpu"):
    """Counts the outcomes of three calls, and raises at one that breaks the rule."""
    source, library = draw(seed, device)
    plain, jitted = (World(source, seed, library, wrap) for wrap in (lambda f: f, kf.jit))
    outcomes = collections.Counter()
    for number in range(3):
        with warnings.catch_warnings(action="ignore"), kf.simulate() if device == "sim" else contextlib.nullcontext():  # fmt: skip
            try:
                wanted = plain.call(number)
            except Exception as error:
                wanted = error
            try:
                found = jitted.call(number)
            except Exception as error:
                found = error
        plain.owner.calls = jitted.owner.calls = number
        if isinstance(found, Exception) and isinstance(wanted, Exception):
            outcomes["both raise"] += 1
        elif isinstance(found, kf.TraceError):
            assert re.match(rf"({FILE}|.*random_functions.py):\d+: .+; .+", str(found)), found
            outcomes[
                "refused: " + re.sub(r"-?\d[\d.]*", "N", str(found).split(": ", 1)[1])[:70]
            ] += 1
        elif isinstance(found, Exception):
            raise found
        elif isinstance(wanted, Exception) and re.search(EXTENSIONS, str(wanted)):
            outcomes["only jit takes it"] += 1
        else:
            assert not isinstance(wanted, Exception), f"only the plain one raises {wanted!r}"
            assert_alike(found[0], wanted[0], is_exact=False)
            assert_alike(found[1:], wanted[1:], is_exact=True)
            outcomes["agree"] += 1
    return outcomes


def count(seed, device):
    try:
        return check(seed, device)
    except Exception as error:
        return collections.Counter([f"FAILED {seed} {LIBRARIES[seed % 3]}: {type(error).__name__} {' '.join(str(error).split())[:200]}"])  # fmt: skip


def main(total="20000", first="0", device="cpu"):
    os.environ |= {"KERNELFUSE_CACHE_DIR": "", "OMP_NUM_THREADS": "1"}
    jobs = [(seed, device) for seed in range(int(first), int(first) + int(total))]
    with multiprocessing.get_context("spawn").Pool(len(os.sched_getaffinity(0)), maxtasksperchild=10) as pool:  # fmt: skip
        outcomes = sum(pool.starmap(count, jobs, chunksize=100), collections.Counter())
    for outcome, number in outcomes.most_common():
        print(f"{number:7} {outcome}")
    return any(outcome.startswith("FAILED") for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
