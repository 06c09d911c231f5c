"""ftrans: composable function transformations, compiled to native code."""

from ftrans import core, dtypes, lax, numpy, typing
from ftrans import backends as _backends
from ftrans import config, errors, flatten_util, tree, tree_util
from ftrans import nn
from ftrans import debug, test_util, testing
from ftrans import ops
from ftrans import scipy
from ftrans import optim, random
from ftrans import distributed
from ftrans.array import Array
from ftrans.distributed.launch import device_count, local_device_count, process_count, process_index
from ftrans.distributed.mapping import pmap
from ftrans.serialization import load, save
from ftrans.debug.callbacks import pure_callback
from ftrans.config import (
    check_bounds,
    debug_nans,
    default_matmul_precision,
    disable_jit,
    enable_x64,
)
from ftrans.transforms.checkpoint import checkpoint
from ftrans.transforms.custom import closure_convert, custom_jvp, custom_vjp
from ftrans.transforms.derivatives import jvp, linear_transpose, linearize, vjp
from ftrans.transforms.grad import grad, value_and_grad
from ftrans.transforms.jacobians import hessian, jacfwd, jacrev
from ftrans.transforms.jit import clear_caches, jit
from ftrans.transforms.placement import (
    block_until_ready,
    default_backend,
    device_get,
    device_put,
    devices,
    ensure_compile_time_eval,
    named_scope,
)
from ftrans.transforms.shapes import ShapeDtypeStruct, eval_shape, make_ir
from ftrans.transforms.vmap import vmap

jacobian = jacrev
make_jaxpr = make_ir
remat = checkpoint
