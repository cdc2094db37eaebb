"""Programs past a stated limit are refused before any work is done on them."""

from harness import function

T = "tensor<?xi8>"


def test_state_width(run):
    types, operands = ", ".join([T] * 65), ", ".join(["%a0"] * 65)
    body = f"""%s:65 = kernel.scan add {operands} axis = 0 : ({types}) -> ({types})
      %r0 = arith.addi %s#0, %s#64 : {T}"""
    message = run.error(function([T], [T], body), "1xi8=1")
    assert "program.mlir:2:9: error: this state has 65 values" in message
    assert "the limit is 64" in message


def test_nesting_of_brackets(run):
    body = "scf.if %a0 {\n" * 100_000 + "}\n" * 100_000
    message = run.error(function(["i1"], [], body), "i1=1")
    assert "program.mlir:65: error: brackets nest deeper than the limit of 64" in message


def call_chain(depth, calls):
    """Function i calls function i + 1, `calls` times."""
    text = ""
    for i in range(depth):
        body = "".join(f"%x{j + 1} = call @f{i + 1}(%x{j}) : ({T}) -> {T}\n" for j in range(calls))
        text += f"func.func {'private' * (i > 0)} @f{i}(%x0: {T}) -> {T} {{\n{body} return %x{calls} : {T}\n}}\n"
    return text + f"func.func private @f{depth}(%x: {T}) -> {T} {{ return %x : {T} }}"


def test_nesting_of_calls(run):
    assert run.text(call_chain(64, 1), "1xi8=3") == ["1xi8=3"]
    assert "calls nest deeper than the limit of 64" in run.error(call_chain(65, 1), "1xi8=3")


def test_size_once_calls_are_inlined(run):
    assert "more than the limit of 1000000 operations" in run.error(call_chain(60, 2), "1xi8=3")
