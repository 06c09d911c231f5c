"""`explain`, `profile` and `to_dot`."""

import json
import pickle
import time
from xml.etree import ElementTree

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import debug, lax, nn

X, W = jnp.ones((64, 32)), jnp.ones((32, 48))


def two_layers(x, w):
    hidden = jnp.tanh(x @ w)
    return nn.softmax(hidden)


def line(offset):
    return f"{__file__}:{two_layers.__code__.co_firstlineno + offset}"


def test_explain_gives_lines_bytes_flops_and_reasons():
    report = debug.explain(two_layers, X, W)
    product = next(kernel for kernel in report.kernels if kernel.kind == "product")
    last = report.kernels[-1]
    assert product.flops == 2 * 64 * 32 * 48 and line(1) in product.sources
    assert product.bytes == 4 * (64 * 32 + 32 * 48 + 64 * 48)
    assert last.bytes == 2 * 4 * 64 * 48 and line(2) in last.sources and last.refusals
    assert report.peak_bytes >= 4 * 64 * 48 and "define " in report.source
    assert last.refusals[0] in str(report) and "test_reports.py:" in report._repr_html_()


def test_explain_marks_the_backward_pass():
    report = debug.explain(ftrans.grad(lambda w: (two_layers(X, w) ** 2).sum()), W)
    assert f"{line(1)} (backward)" in report.kernels[-1].sources


def test_explain_heeds_the_options_of_jit_and_runs_nothing():
    def function(x, factor):
        debug.callback(lambda: 1 / 0)
        return x * factor

    jitted = ftrans.jit(function, static_argnames="factor", donate_argnums=0)
    report = debug.explain(jitted, X, factor=2)
    assert report.kernels[-1].operations == ("mul",)
    assert report.peak_bytes < X.nbytes and not X.is_deleted()
    huge = ftrans.ShapeDtypeStruct((10**6, 10**4), np.float32)
    assert debug.explain(jnp.sin, huge).peak_bytes == 4 * 10**10
    assert str(debug.explain(lambda: None)).startswith("0 kernels")


def test_profile_counts_runs_and_puts_time_where_it_is_spent(tmp_path):
    def pause(x):
        time.sleep(0.004)
        return x

    def body(carry):
        return carry[0] + 1, jnp.sin(ftrans.pure_callback(pause, carry[1], carry[1]))

    function = ftrans.jit(
        lambda x: lax.while_loop(lambda c: c[0] < 5, body, (0, x)), donate_argnums=0
    )
    result = debug.profile(function, X)
    (slow,) = [step for step in result.steps if step.operations == ("pure_callback",)]
    (sine,) = [step for step in result.steps if "sin" in step.operations]
    assert (slow.runs, sine.runs) == (5, 5) and not X.is_deleted()
    assert result.seconds >= slow.seconds >= 0.02 and 0 < sine.seconds < slow.seconds
    assert "µs" in str(result)
    result.write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == sum(step.runs for step in result.steps)
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


def test_profile_of_a_long_loop_cuts_the_timeline_but_not_the_counts():
    result = debug.profile(
        lambda x: lax.fori_loop(0, 30_000, lambda _, y: y @ y / 32, x), W[:, :32]
    )
    assert max(step.runs for step in result.kernels) == 30_000 > len(result.timeline) > 1000


def test_profile_reports_the_errors_of_a_call():
    with pytest.raises(IndexError, match="out of bounds"):
        debug.profile(lambda x, i: x[i], X, 64)


def test_to_dot_draws_each_operation_and_escapes_names():
    inner = ftrans.jit(jnp.sin)
    graph = debug.to_dot(lambda tree: inner(tree['<"&']) * tree["b"], {'<"&': X, "b": X})
    assert graph.startswith("digraph {") and graph.count("->") == 3 and '<\\"&amp;' in graph
    picture = ElementTree.fromstring(pickle.loads(pickle.dumps(graph))._repr_svg_())
    texts = [element.text for element in picture.iter("{http://www.w3.org/2000/svg}text")]
    assert {"sin", "mul", "tree['<\"&']", "float32[64,32]"} <= set(texts)


def test_programs_and_networks_display_themselves():
    assert ftrans.make_ir(jnp.sin)(X)._repr_html_().startswith("<pre>program(")
    network = nn.DAG({"a": nn.Linear(2, 3), "b": jnp.tanh}, [("a", "b")], "a", "b")
    assert "Linear(2, 3)" in "".join(ElementTree.fromstring(network._repr_svg_()).itertext())


def test_a_drawing_shows_a_loop_as_one_node_and_literals_in_place():
    def f(x):
        return lax.scan(lambda x, _: (jnp.sin(jnp.cos(x)), None), x * 2, length=3)[0]

    text = debug.to_dot(f, jnp.ones(3))
    assert "scan of 2 operations" in text and "mul(., 2.0)" in text
    assert text.count("->") == 2
