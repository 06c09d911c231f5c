"""Looking at what the compiler makes of a function, without generating code."""

from ftrans.backends.cpu.generate import schedule_for
from ftrans.backends.cpu.target import host_target
from ftrans.compiler.schedule import Kernel, Loop, all_steps
from ftrans.compiler.simplifier import Hints
from ftrans.compiler.simplify import simplify
from ftrans.transforms.jit import trace_of


def simplified(function, *args, hints=None):
    return simplify(trace_of(function, args, {})[0].program, hints or Hints())


def schedule_of(function, *args):
    trace, _ = trace_of(function, args, {})
    return schedule_for(trace.program, trace.donated, host_target())


def steps_of(schedule, kind=Kernel):
    return [step for step in all_steps(schedule.body.steps) if isinstance(step, kind)]


def steps_in_loops(schedule, kind=Kernel):
    inner = (step for loop in steps_of(schedule, Loop) for step in all_steps(loop.blocks[0].steps))
    return [step for step in dict.fromkeys(inner) if isinstance(step, kind)]
