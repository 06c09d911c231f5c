"""Putting commands on a stream, either to run or to be captured as a CUDA graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

from ftrans.backends.cuda import driver as cu
from ftrans.backends.cuda.blas import Blas
from ftrans.backends.cuda.card import Card
from ftrans.backends.cuda.commands import (
    Command,
    Launch,
    Move,
    Multiply,
    Switch,
    While,
    repeats_in_graph,
)
from ftrans.backends.cuda.driver import DriverError, result_of
from ftrans.compiler.schedule import Place

STEERING_KERNELS = ("continue_if", "choose", "do_nothing")


class Loaded(NamedTuple):
    """What a program's commands need on the card."""

    card: Card
    kernels: dict[str, int]
    blas: Blas | None
    status: Place | None  # if it has checks


class Submitter:
    """Submits commands at fixed addresses. Loops and branches need a stream that is capturing."""

    def __init__(self, loaded: Loaded, addresses: Sequence[int], depth: int = 0) -> None:
        self.loaded, self.addresses, self.depth = loaded, addresses, depth
        self.card, self.stream = loaded.card, loaded.card.stream_at(depth)

    def address(self, place: Place | None) -> int:
        """The arena's slot is -1, and its address comes last."""
        return 0 if place is None else self.addresses[place.slot] + place.offset

    def submit(self, commands: Sequence[Command]) -> None:
        address = self.address
        for each in commands:
            if isinstance(each, Launch):
                kernel = self.loaded.kernels[each.code.name]
                words = [address(place) for place in each.arguments]
                self.card.launch(kernel, each.blocks, each.threads, words, self.stream)
            elif isinstance(each, Move):
                self.card.copy(address(each.target), address(each.source), each.nbytes, self.stream)
            elif isinstance(each, Multiply):
                assert self.loaded.blas is not None
                left, right, result, bias = map(address, each[1:])
                self.loaded.blas.multiply(each.shape, left, right, result, bias, self.stream)
            elif isinstance(each, While):
                self.loop(each)
            else:
                assert isinstance(each, Switch)
                self.branch(each)

    def steer(self, kernel: str, *words: int) -> None:
        self.card.launch(self.loaded.kernels[kernel], 1, 1, words, self.stream)

    def loop(self, loop: While) -> None:
        if repeats := repeats_in_graph(loop):
            for _ in range(repeats):
                self.submit(loop.body)
            return
        handle = self.new_condition()
        test = "continue_if", handle, self.address(loop.flag), self.address(self.loaded.status)
        self.steer(*test)
        (body,) = self.add_conditional(handle, cu.WHILE, 1)
        with self.capturing(body) as (inner, _):
            inner.submit(loop.body)
            inner.steer(*test)

    def branch(self, branch: Switch) -> None:
        handle = self.new_condition()
        self.steer("choose", handle, self.address(branch.selector))
        graphs = self.add_conditional(handle, cu.SWITCH, len(branch.bodies))
        for graph, body in zip(graphs, branch.bodies, strict=True):
            with self.capturing(graph) as (inner, _):
                if body:
                    inner.submit(body)
                else:
                    inner.steer("do_nothing")

    def capture_state(self) -> tuple[c_void_p, c_void_p, c_size_t]:
        """The graph that is being captured, and the nodes that the next one has to follow."""
        graph, nodes, count = c_void_p(), c_void_p(), c_size_t()
        # The data of the edges is not used, but the driver may refuse to leave it out.
        dependencies = byref(nodes), byref(c_void_p()), byref(count)
        self.card.driver.cuStreamGetCaptureInfo_v3(
            self.stream, byref(c_int()), None, byref(graph), *dependencies
        )
        return graph, nodes, count

    def new_condition(self) -> int:
        create, graph = self.card.driver.cuGraphConditionalHandleCreate, self.capture_state()[0]
        return result_of(create, graph, self.card.context, 0, 0, kind=c_uint64)

    def add_conditional(self, handle: int, kind: int, count: int) -> list[int]:
        """Add a node that runs other graphs, and return those, still empty."""
        driver, (graph, nodes, node_count) = self.card.driver, self.capture_state()
        params = cu.ConditionalNode(
            cu.CONDITIONAL_NODE, handle=handle, kind=kind, count=count, context=self.card.context
        )
        node = c_void_p()
        driver.cuGraphAddNode_v2(byref(node), graph, nodes, None, node_count, byref(params))
        driver.cuStreamUpdateCaptureDependencies_v2(
            self.stream, byref(node), None, 1, cu.SET_DEPENDENCIES
        )
        return params.bodies[:count]

    @contextmanager
    def capturing(self, graph: int | None = None) -> Iterator[tuple["Submitter", c_void_p]]:
        """Capture into `graph`, or a new one, what is submitted on the next stream.

        Gives the submitter for that stream, and a handle that is set to the graph afterwards.
        """
        driver, inner = self.card.driver, Submitter(self.loaded, self.addresses, self.depth + 1)
        if graph is None:
            driver.cuStreamBeginCapture_v2(inner.stream, cu.CAPTURE_RELAXED)
        else:
            driver.cuStreamBeginCaptureToGraph(
                inner.stream, graph, None, None, 0, cu.CAPTURE_RELAXED
            )
        captured = c_void_p()
        try:
            yield inner, captured
        except BaseException:
            # The stream has to leave the capture, or every later one would fail.
            with suppress(DriverError):
                driver.cuStreamEndCapture(inner.stream, byref(captured))
                if graph is None:
                    driver.cuGraphDestroy(captured)
            raise
        driver.cuStreamEndCapture(inner.stream, byref(captured))


class Graph:
    """Commands with their addresses built in, ready to be launched as one."""

    def __init__(self, submitter: Submitter, commands: Sequence[Command]) -> None:
        self.card = card = submitter.card
        with submitter.capturing() as (inner, captured):
            inner.submit(commands)
        try:
            self.handle = result_of(card.driver.cuGraphInstantiateWithFlags, captured, 0)
        finally:
            card.retire_with(self, card.driver.cuGraphDestroy, captured)
        card.retire_with(self, card.driver.cuGraphExecDestroy, self.handle)

    def launch(self) -> None:
        self.card.driver.cuGraphLaunch(self.handle, self.card.stream)
