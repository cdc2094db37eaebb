"""Changes to a file of PTX, of which some break its links or its parameters and some do not."""

import re

FUNCTION = re.compile(r"(?ms)^(?:\.visible |\.weak )?(\.func[^;{]*?)\n\{\n.*?^\}$")
VARIABLE = re.compile(r"(?m)^(?:\.visible |\.weak )?(\.(?:global|const) [^=;\n]*)(=[^;]*)?;")
BODY_START = re.compile(r"(?ms)^[^\n/]*\.(?:entry|func)[^;{]*\n\{$")


def choose(draw, pattern, ptx):
    matches = list(re.finditer(pattern, ptx))
    return draw.choice(matches) if matches else None


def replace(ptx, match, text):
    return ptx[: match.start()] + text + ptx[match.end() :]


def declare(ptx, text):
    return ptx.replace(".address_size 64\n", f".address_size 64\n{text}\n", 1)


def fresh(draw):
    return f"name{draw.randrange(10**9)}"


def undefine_function(draw, ptx):
    match = choose(draw, FUNCTION, ptx)
    return replace(ptx, match, f"{draw.choice(['.extern ', ''])}{match[1]};") if match else ptx


def repeat_definition(draw, ptx):
    match = choose(draw, draw.choice([FUNCTION, VARIABLE]), ptx)
    return replace(ptx, match, f"{match[0]}\n{match[0]}") if match else ptx


def undefine_variable(draw, ptx):
    match = choose(draw, VARIABLE, ptx)
    return replace(ptx, match, f".extern {match[1]};") if match else ptx


def add_unused_declaration(draw, ptx):
    forms = [
        ".extern .func {}(.param .b32 a);", ".extern .global .b32 {};", ".extern .const .b8 {}[16];",
        ".extern .shared .align 16 .b8 {}[];", ".extern .shared .b8 {}[64];", ".extern .global .b8 {}[];",
        ".func {}();", ".weak .func {}() {{ ret; }}", ".common .global .b32 {};",
    ]  # fmt: skip
    return declare(ptx, draw.choice(forms).format(fresh(draw)))


def add_use(draw, ptx):
    """Of a function that nothing defines, or of something that only looks like one."""
    name, match = fresh(draw), choose(draw, BODY_START, ptx)
    forms = [
        "call {0};", "call.uni {0}, ();", "{{ .reg .u64 at; mov.u64 at, {0}; }}", "// call {0};",
        "/* call {0}; }} */", "{{ .local .b32 {0}; .reg .u64 at; mov.u64 at, {0}; }}",
        "{{ .reg .pred again; {0}: @again bra {0}; }}", '.pragma "nounroll"; // "{0}',
    ]  # fmt: skip
    return declare(
        replace(ptx, match, f"{match[0]}\n{draw.choice(forms).format(name)}"),
        f".extern .func {name}();",
    )


def add_dead_use(draw, ptx):
    name = fresh(draw)
    forms = [".func dead{0}() {{ call {0}; }}", ".global .u64 table{0}[1] = {{ {0} }};"]
    return declare(ptx, f".extern .func {name}();\n{draw.choice(forms).format(name)}")


def rename_callee(draw, ptx):
    match = choose(draw, r"(?<=call\.uni )(\(\w+\),\s*)?\w+", ptx)
    return replace(ptx, match, match[0] + "x") if match else ptx


def widen_kernel(draw, ptx):
    match = choose(draw, r"\.entry \w+\([^)]*\w[^)]*", ptx)
    size = draw.choice([4000, 4340, 32700, 32740, 32760])
    return replace(ptx, match, f"{match[0]}, .param .align 4 .b8 {fresh(draw)}[{size}]")


def add_comment(draw, ptx):
    match = choose(draw, r"(?m);$", ptx)
    return replace(ptx, match, '; /* .entry größe( { "\n.extern .func ƒ(); */ // } µs')


MUTATIONS = [
    undefine_function, repeat_definition, undefine_variable, add_unused_declaration, add_unused_declaration,
    add_use, add_use, add_dead_use, rename_callee, widen_kernel, add_comment,
]  # fmt: skip


def mutate(draw, ptx):
    for change in draw.choices(MUTATIONS, k=draw.choice([1, 1, 2])):
        ptx = change(draw, ptx)
    return ptx.replace("\n", "\r\n") if draw.random() < 0.2 else ptx
