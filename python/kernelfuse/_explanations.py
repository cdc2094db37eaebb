"""Cuts the compiler's explanation of a program down to one call."""

import re
from collections import deque
from collections.abc import Sequence

_LAUNCH = re.compile(r" +(?:variant|then) (?:(\w+):|with no launch)")


def keep_launches(text: str, kernels: Sequence[str]) -> str:
    """Keeps the steps and the variants that have launched these kernels, in this order."""
    title, *steps = re.split(r"^(?=step \d+ fuses )", text, flags=re.MULTILINE)
    pending, kept = deque(kernels), []
    for step in steps:
        about, ran = [], []
        for line in step.splitlines(keepends=True):
            if not (launch := _LAUNCH.match(line)):
                about.append(line)
            elif pending and launch[1] == pending[0]:
                ran.append(f"  {pending.popleft()}:{line[launch.end() :]}")
        kept += about + ran if ran else []
    name = title.rpartition(" runs in ")[0]
    return "".join([f"{name} launched {len(kernels)} kernel(s) in its latest call.\n", *kept])
