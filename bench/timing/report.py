"""Judges the rows that run.py measures, and writes them as Markdown."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

# As in workloads.json.
Row = dict[str, Any]
PEER_NAMES = {"cub": "CUB", "eager": "eager", "compiled": "torch.compile", "jax": "JAX"}


def get_share(row: Row, peer: str | None = None) -> float:
    """Of copy, for Kernelfuse or a peer."""
    score = row["peers"][peer] if peer else row["own"]
    return float(row["copy_microseconds"] / score["microseconds"])


def get_best_peer(row: Row) -> str | None:
    return max(row["peers"], key=lambda peer: get_share(row, peer), default=None)


def get_speed_up(row: Row) -> float:
    return get_share(row) / get_share(row, get_best_peer(row))


def find_fault(row: Row) -> str:
    own, peer = row["own"], get_best_peer(row)
    if not own["error"] <= row["tolerance"]:
        return "the error is over the tolerance"
    if peer and own["error"] > 2 * row["peers"][peer]["error"]:
        return "the error is over twice the best peer's"
    return "" if own["same_bits"] else "the bits differ between runs"


def summarize(row: Row) -> str:
    peers = "".join(f", {PEER_NAMES[peer]} {get_share(row, peer):.0%}" for peer in row["peers"])
    return f"{row['name']}: {get_share(row):.1%} of copy{peers}"


def _write_row(row: Row) -> str:
    own, best = row["own"], get_best_peer(row)
    cells = [row["name"], f"{own['microseconds']:.0f}", f"{100 * get_share(row):.1f}"]
    cells += [f"{100 * get_share(row, p):.0f}" if p in row["peers"] else "" for p in PEER_NAMES]
    cells += [f"{get_speed_up(row):.2f}" if best else "", f"{own['error']:.0e}"]
    cells += [f"{row['peers'][best]['error']:.0e}" if best else ""]
    return f"| {' | '.join(cells)} |"


def _write_totals(rows: Sequence[Row]) -> Iterator[str]:
    yield f"Geometric mean: {statistics.geometric_mean(map(get_share, rows)):.1%} of copy."
    if contested := [row for row in rows if row["peers"]]:
        mean = statistics.geometric_mean(map(get_speed_up, contested))
        least = min(contested, key=get_speed_up)
        yield f"Speed-up: {mean:.2f}, and at least {get_speed_up(least):.2f} ({least['name']})."

    stages = [row["own"]["stage_ms"] for row in rows]
    whole = statistics.median(row["own"]["compile_ms"] for row in rows)
    own = statistics.median(sum(each.values()) - each["assemble"] for each in stages)
    yield f"Median first call: {whole:.0f} ms, with {own:.0f} ms from text to PTX."
    medians = (f"{name} {statistics.median(s[name] for s in stages):.1f}" for name in stages[0])
    yield f"Median stages, ms: {', '.join(medians)}."
    for peer in ("compiled", "jax"):
        if times := [row["peers"][peer]["compile_ms"] for row in rows if peer in row["peers"]]:
            yield f"Median first call of {PEER_NAMES[peer]}: {statistics.median(times):.0f} ms."


def tabulate(gpu: str, rows: Sequence[Row]) -> str:
    heads = ["workload", "µs", "Kernelfuse", *PEER_NAMES.values(), "speed-up", "error", "peer's"]
    lines = [f"{gpu}, in % of copy:", "", f"| {' | '.join(heads)} |", "|---" * len(heads) + "|"]
    lines += [*map(_write_row, rows), "", *_write_totals(rows)]
    for row in rows:
        failures = row["failed_peers"].items()
        lines += [f"{PEER_NAMES[peer]} failed on {row['name']}: {why}" for peer, why in failures]
        lines += [f"WRONG: {row['name']}: {fault}." for fault in [find_fault(row)] if fault]
    return "\n".join(lines) + "\n"
