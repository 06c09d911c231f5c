import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ftrans
from ftrans import nn
from ftrans.testing import check_grads

KEY = ftrans.random.key(0)
X = np.random.default_rng(0).normal(size=(30, 50))
NEGATIONS = dict.fromkeys(["first", "second", "third"], operator.neg)


def shared_branches():
    nodes = {
        "a": nn.Linear(50, 10),
        "b": nn.relu,
        "c": nn.Linear(10, 15),
        "side": nn.Linear(10, 15),
        "gate": nn.relu,
        "negate": operator.neg,
        "d": operator.mul,
        "e": operator.add,
    }
    edges = [
        ("a", "b", "c"),
        ("b", "side", "gate", "d"),
        ("d", "e"),
        ("c", "d"),
        ("c", "negate", "e"),
    ]
    return nn.DAG(nodes, edges, "a", "e")


def test_a_graph_with_shared_branches():
    dag, target = shared_branches(), np.random.default_rng(1).normal(size=(30, 15))
    params = ftrans.tree.map(lambda p: np.asarray(p, np.float64) + 0.01, dag.init(KEY))
    assert set(params) == {"a", "c", "side"}

    def linear(name, x):
        return x @ params[name]["weight"] + params[name]["bias"]

    b = np.maximum(linear("a", X), 0)
    expected = np.maximum(linear("side", b), 0) * linear("c", b) - linear("c", b)
    for run in dag, ftrans.jit(dag):
        assert_allclose(run(params, X), expected, atol=1e-12)
    report = check_grads(lambda p, x: nn.mse_loss(dag(p, x), target), (params, X), order=1)
    assert report.max_relative_error < 1e-6


def test_arguments_come_in_the_order_of_the_edges():
    nodes = {"x": nn.identity, "y": nn.identity, "all": lambda *values: list(map(int, values))}
    dag = nn.DAG(nodes, [("y", "all"), ("x", "all"), ("y", "all")], ("x", "y"), "all")
    assert dag({}, 1, 2) == dag({}, (1, 2)) == dag({}, [1, 2]) == [2, 1, 2]


def test_pytrees_of_names_and_nested_graphs():
    inner = nn.DAG(
        {"x": abs, "y": abs, "-": operator.sub}, [("x", "-"), ("y", "-")], ("x", "y"), "-"
    )
    nodes = {"p": operator.neg, "q": operator.neg, "inner": inner}
    edges = [("q", "inner"), ("p", "inner")]
    outer = nn.DAG(nodes, edges, {"u": "p", "v": ["q"]}, {"gap": "inner", "both": ("p", "q")})
    assert outer({}, {"u": 1, "v": [5]}) == {"gap": 4, "both": (-1, -5)}
    with pytest.raises(ValueError, match="inputs are"):
        outer({}, {"u": 1})


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("first", "second", "third", "second")], "cycle: 'second' -> 'third' -> 'second'"),
        ([("first", "second", "fourth")], "unknown node 'fourth'"),
        ([("first", "second"), ("third", "second")], "'third' is unreachable"),
        (("first", "second"), "chain of two or more"),
    ],
)
def test_a_malformed_graph_names_the_node(edges, message):
    with pytest.raises(ValueError, match=message):
        nn.DAG(NEGATIONS, edges, "first", "second")


def test_a_shape_error_names_each_enclosing_node():
    model = nn.Sequential(nn.relu, shared_branches())
    params = model.init(KEY)
    for run in model, ftrans.jit(model):
        with pytest.raises(ValueError, match=r"node '1'.*node 'a'.*\(30, 7\)"):
            run(params, X[:, :7])
    with pytest.raises(ValueError, match="parameters are missing"):
        model({}, X)


def test_keys_and_statistics_pass_through_containers():
    block = nn.Sequential(nn.BatchNorm(50, momentum=0), nn.Dropout(0.5))
    nodes = {"x": nn.identity, "left": block, "right": block}
    dag = nn.DAG(nodes, [("x", "left"), ("x", "right")], "x", ("left", "right"))
    params, start, x = dag.init(KEY), dag.init_state(), X.astype(np.float32)
    train = ftrans.jit(lambda state, key: dag.apply(params, x, key=key, state=state, training=True))
    (left, right), state = train(start, KEY)
    assert 0.4 < ((left == 0) != (right == 0)).mean() < 0.6
    assert_array_equal(train(start, KEY)[0][0], left)
    assert_allclose(state["left"]["0"]["mean"], X.mean(0), atol=1e-6)
    assert not start["left"]["0"]["mean"].any()
    expected = (X[0] - X.mean(0)) / X.std(0, ddof=1)
    assert_allclose(dag(params, x[0], state=state)[1], expected, atol=1e-4)


def test_the_summary_counts_each_layers_parameters():
    lines = str(nn.Sequential(nn.Linear(100, 50), nn.relu, shared_branches())).splitlines()
    assert lines[1].split() == ["0", "Linear(100,", "50)", "5,050"]
    assert [line.split()[-1] for line in lines[2:5]] == ["0", "840", "510"]
    assert lines[-1].split() == ["total", "Sequential", "5,890"]


def test_any_name_stays_text_in_dot():
    name = 'a"]; x -> y; \\N &lt;\n\\'
    lines = nn.DAG({name: abs, "node": abs}, [(name, "node")], name, "node").to_dot().splitlines()
    assert lines[2] == r'  n0 [label="a\"]; x -> y; \\N &amp;lt;\n\\\nabs", style=rounded];'
    assert lines[4:] == ["  n0 -> n1;", "}"]


def test_an_error_without_one_message_gets_the_node_as_a_note():
    def refuse(x):
        raise ValueError("two", "parts")

    for node, error in ((operator.itemgetter("absent"), KeyError), (refuse, ValueError)):
        with pytest.raises(error) as caught:
            nn.Sequential(node)({}, {})
        assert "In node '0'" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda: nn.Sequential(nn.Flatten), TypeError, "is a class"),
        (lambda: nn.Sequential([nn.relu]), TypeError, "a layer or a function"),
        (lambda: nn.DAG({0: nn.relu}, [], 0, 0), TypeError, "names are strings"),
        (lambda: nn.DAG({"a": nn.relu}, [], "a", ()), ValueError, "at least one node"),
    ],
)
def test_misuse_is_explained(misuse, error, text):
    with pytest.raises(error, match=text):
        misuse()
