"""Prints the table of docs/accuracy.md that shows what the list of cases covers."""

from __future__ import annotations

from collections import defaultdict

from gridwarp import _core

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTERPOLATED = [*FLOATS, "uint8", "int16", "uint16"]
TYPES = [*INTERPOLATED, "int8", "int32", "uint32", "int64", "uint64", "bool"]
BACK_ENDS = {"CPU": "cpu", "CUDA, ROCm": "cuda", "Vulkan, Metal": "vulkan"}
OPERATORS = {
    "grid_sample": "`grid_sample`",
    "pixels": "`sample`, `warp`",
    "splines": "their splines",
    "embedding_bag": "`embedding_bag`",
    "embedding_bags": "`embedding_bags`",
    "deformable_attention": "`deformable_attention`",
}


def types_by_operator_and_order(device: str) -> dict[tuple[str, int], set[str]]:
    found = defaultdict(set)
    for case in _core.cases("all", device):
        operator, *factors = case.name.split()
        if operator not in OPERATORS:
            continue
        (dtype,) = set(factors) & set(TYPES)
        order = sum(int(each[-1]) for each in factors if each.startswith("directions="))
        found[operator, order].add(dtype)
        # A case runs backward too, where its type has a gradient.
        has_integer_gradients = operator == "grid_sample" and device != "vulkan"
        if dtype in (INTERPOLATED if has_integer_gradients else FLOATS):
            found[operator, order + 1].add(dtype)
    return found


def cell(types: set[str]) -> str:
    for name, group in ("all", TYPES), ("floats", FLOATS):
        if types >= set(group):
            return ", ".join([name, *(each for each in TYPES if each in types - set(group))])
    return ", ".join(each for each in TYPES if each in types) or "none"


def table() -> str:
    columns = [types_by_operator_and_order(device) for device in BACK_ENDS.values()]
    rows = [["Operator", "Order", *BACK_ENDS], ["---"] * (2 + len(BACK_ENDS))]
    for operator, title in OPERATORS.items():
        for order in sorted(order for name, order in columns[0] if name == operator):
            rows.append([title, str(order), *(cell(each[operator, order]) for each in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(table())
