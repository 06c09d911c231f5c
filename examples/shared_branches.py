"""A network whose branches share nodes: build it, check its gradient, and draw it."""

import argparse
import operator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import ftrans
from ftrans import nn
from ftrans.testing import check_grads

dag = nn.DAG(
    nodes={
        "a": nn.Linear(50, 10),
        "b": nn.relu,
        "side": nn.Linear(10, 15),
        "gate": nn.relu,
        "c": nn.Linear(10, 15),
        "negate": operator.neg,
        "d": operator.mul,
        "e": operator.add,
    },
    edges=[
        ("a", "b", "c"),
        ("b", "side", "gate", "d"),
        ("d", "e"),
        ("c", "d"),
        ("c", "negate", "e"),
    ],
    inputs="a",
    outputs="e",
)


def draw(dag, path):
    """Put each node one row below its lowest predecessor. `dot -Tsvg` does better, if installed."""
    depth = dict.fromkeys(dag.children(), 0)
    for _ in depth:
        for source, target in dag.edges:
            depth[target] = max(depth[target], depth[source] + 1)
    places = {}
    for name, row in depth.items():
        peers = [other for other in depth if depth[other] == row]
        places[name] = peers.index(name) - (len(peers) - 1) / 2, -row
    figure = Figure(figsize=(4, 6))
    axes = figure.subplots()
    axes.set(xlim=(-1, 1), ylim=(-max(depth.values()) - 0.5, 0.5))
    axes.axis("off")
    boxes = {}
    for name, node in dag.nodes:
        label = f"{name}\n{getattr(node, '__name__', type(node).__name__)}"
        text = axes.text(*places[name], label, ha="center", va="center", bbox={"fill": False})
        boxes[name] = text.get_bbox_patch()
    for source, target in dag.edges:
        arrow = {"arrowstyle": "->", "patchA": boxes[source], "patchB": boxes[target]}
        axes.annotate("", places[target], places[source], arrowprops=arrow)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="check only reverse mode")
    parser.add_argument("--output", type=Path, default=Path("output"))
    args = parser.parse_args()

    print(dag)
    rng = np.random.default_rng(0)
    x, target = rng.normal(size=(30, 50)), rng.normal(size=(30, 15))
    with ftrans.enable_x64():
        params = dag.init(ftrans.random.key(0))
    modes = ["rev"] if args.quick else ["fwd", "rev"]
    report = check_grads(lambda p: nn.mse_loss(dag(p, x), target), (params,), 1, modes)
    print(f"relative error of the gradient: {report.max_relative_error:.1e}")

    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / "shared_branches.dot").write_text(dag.to_dot())
    draw(dag, args.output / "shared_branches.png")
    print(f"wrote shared_branches.dot and shared_branches.png in {args.output}")


if __name__ == "__main__":
    main()
