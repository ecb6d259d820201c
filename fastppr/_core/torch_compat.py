"""Every call into torch's private interface. A new torch release can break only this file."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar, cast

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch import pyfunctorch
from torch.autograd import forward_ad
from torch.utils import _python_dispatch, _pytree

F = TypeVar("F", bound=Callable[..., Any])

LIBRARY = torch.library.Library("fastppr", "FRAGMENT")
_ATEN = torch.library.Library("aten", "IMPL")
# Our operators compare graphs and check weights on the host, which no CUDA graph would replay.
_TAGS = [
    getattr(torch.Tag, name)
    for name in ("pt2_compliant_tag", "cudagraph_unsafe")
    if hasattr(torch.Tag, name)
]
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
_FUNCTIONALIZE = torch._C.DispatchKeySet(torch._C.DispatchKey.Functionalize)


def transforming() -> bool:
    """Whether a transform of `torch.func`, or forward-mode differentiation, is active."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_plain(x: Tensor) -> bool:
    """Whether `x` has real memory, and no tracer or transform is watching."""
    return not (
        torch.compiler.is_dynamo_compiling()
        or type(x) not in _PLAIN_TYPES
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or not torch._C._has_storage(x)
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
    )


def _wraps_others(x: Tensor) -> bool:
    return type(x).__torch_dispatch__ is not Tensor.__torch_dispatch__


def require_plain(name: str, x: Tensor) -> None:
    """Refuses a tensor whose values do not lie at its address."""
    if _wraps_others(x) or not torch._C._has_storage(x) or (x.numel() and not x.data_ptr()):
        raise TypeError(f"{name} must be a tensor with real memory, got a {type(x).__name__}")


def materialized(x: Tensor) -> Tensor:
    """`x` as contiguous memory that a kernel can read."""
    if x.is_neg():  # torch applies this flag lazily
        x = x.clone()
    if type(x) is not Tensor or not x.data_ptr():
        x = x.clone() if x._is_zerotensor() else x
        require_plain("a kernel's input", x)
    return x.contiguous()


@contextlib.contextmanager
def making_constants() -> Iterator[None]:
    """Tensors made inside are ordinary ones, whatever mode the caller is in."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        if torch._C._are_functorch_transforms_active():
            stack.enter_context(pyfunctorch.temporarily_clear_interpreter_stack())
        if torch._C._len_torch_dispatch_stack():
            stack.enter_context(_python_dispatch._disable_current_modes())
        yield


def outside_compiled_code(function: F) -> F:
    """Makes torch.compile run `function` as it is, without importing the compiler to say so."""
    disabled = torch._disable_dynamo(lambda *args, **kwargs: function(*args, **kwargs))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (disabled if "torch._dynamo" in sys.modules else function)(*args, **kwargs)

    return cast(F, call)


def eager_only(function: F) -> F:
    """For a function that reads its tensors' values and takes no gradient.

    It runs outside torch.compile's graph, and inside a transform only on constants. A tracer is
    refused, because its program would replay the example's result for every input.
    """
    name = function.__qualname__.partition(".")[0]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _recording():
            # torch.compile tries constructors on fake tensors, and breaks its graph on this error.
            raise NotImplementedError(
                f"{name} reads its input's values, so it cannot be traced, exported or run on fake "
                "tensors; call it beforehand and pass its result in"
            )
        args = tuple(_constant(name, value) for value in args)
        kwargs = {key: _constant(name, value) for key, value in kwargs.items()}
        with making_constants():
            return function(*args, **kwargs)

    return outside_compiled_code(cast(F, call))


def _recording() -> bool:
    keys = torch._C._TorchDispatchModeKey
    return (
        torch._C._is_tracing()
        or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
        or any(torch._C._get_dispatch_mode(key) for key in (keys.PROXY, keys.FAKE))
    )


def _constant(name: str, x: Any) -> Any:
    """`x` without the wrappers that transforms put on it, if none of them follows its value."""
    if not isinstance(x, Tensor):
        return x
    while True:
        wrapped = _functorch.is_functorch_wrapped_tensor(x)
        dual = x.layout is torch.strided and forward_ad.unpack_dual(x).tangent is not None
        if dual or (wrapped and (x.requires_grad or not _functorch.is_gradtrackingtensor(x))):
            raise RuntimeError(
                f"{name} cannot be differentiated, batched or functionalized; call it outside the "
                "transform"
            )
        if not wrapped:
            break
        x = _functorch.get_unwrapped(x)
    if x.is_meta or isinstance(x, torch._subclasses.FakeTensor):
        raise ValueError(f"{name} needs tensors with values, on CPU and CUDA devices")
    return x


def fast_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` for plain tensors, without its search for transforms."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]


class Rules(Protocol):
    """How a registered operator runs, what shape it gives, and how torch transforms it.

    The last four methods are those of an `autograd.Function`.
    """

    def run(self, *inputs: Any) -> Tensor: ...
    def empty_result(self, *inputs: Any) -> Tensor: ...
    def setup_context(self, ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None: ...
    def backward(self, ctx: Any, grad: Tensor) -> Any: ...
    def jvp(self, ctx: Any, *tangents: Any) -> Any: ...
    def vmap(self, info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[Tensor, int]: ...


def define_operator(name: str, schema: str, rules: Rules) -> Callable[..., Tensor]:
    """Registers `torch.ops.fastppr.<name>` so that tracers and transforms compose in any order.

    `torch.library.register_autograd` would not do: its operators give zeros in forward mode.
    """
    LIBRARY.define(name + schema, tags=_TAGS)
    operator = getattr(torch.ops.fastppr, name).default

    def forward(*inputs: Any) -> Tensor:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*inputs)

    methods = {key: getattr(rules, key) for key in ("setup_context", "backward", "jvp", "vmap")}
    members = {key: staticmethod(f) for key, f in {"forward": forward, **methods}.items()}
    function: Any = type(name, (torch.autograd.Function,), members)

    def transform(*inputs: Any) -> Tensor:
        innermost = pyfunctorch.retrieve_current_functorch_interpreter()
        if not isinstance(innermost, pyfunctorch.FunctionalizeInterpreter):
            return function.apply(*inputs)
        api = torch._subclasses.functional_tensor.FunctorchFunctionalizeAPI(innermost)
        unwrapped = api.unwrap_tensors(inputs)
        with api.redispatch_to_next():
            result = operator(*unwrapped)
        return api.wrap_tensors(result)  # type: ignore[return-value]

    def run(*inputs: Any) -> Tensor:
        with torch._C._ExcludeDispatchKeyGuard(_FUNCTIONALIZE):  # or new tensors would be wrappers
            return rules.run(*inputs)

    LIBRARY.impl(name, outside_compiled_code(run), "CompositeExplicitAutograd")
    LIBRARY.impl(name, outside_compiled_code(fast_apply(function)), "Autograd")
    LIBRARY.impl(name, outside_compiled_code(transform), "FuncTorchDynamicLayerFrontMode")
    torch.library.register_fake(operator, rules.empty_result, lib=LIBRARY)
    return operator


def carrying_tangents() -> Any:
    """A context for arithmetic on tangents in a `jvp` rule.

    torch turns forward mode off there, so a `jvp` around this one would silently get zeros.
    """
    return forward_ad._set_fwd_grad_enabled(True)


def current_gpu() -> int:
    """`torch.cuda.current_device()`, for a caller that has a tensor on a GPU already."""
    return torch._C._cuda_getDevice()


def stream_handle(gpu: int) -> int:
    """`torch.cuda.current_stream(gpu).cuda_stream`, without making a `Stream` and a device."""
    return torch._C._cuda_getCurrentRawStream(gpu)


def base_of(x: Tensor) -> Tensor:
    """What a view was taken of. The two share a version counter, unless the base is sparse."""
    return x._base if x._base is not None and x._base.layout is torch.strided else x


def version_of(x: Tensor) -> object:
    """A value that changes whenever torch writes to `x`.

    Inference tensors count no versions and fused optimisers skip the counter, so for those tensors
    and for Parameters the value equals no other.
    """
    if x.is_inference() or isinstance(base_of(x), torch.nn.Parameter):
        return object()
    return x._version, x.data_ptr(), x.shape, x.stride()


def stored_coordinates(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The indices [2, E] and values [E] of a COO matrix, which need not be coalesced."""
    return matrix._indices(), matrix._values()


def compressed_values(matrix: Tensor) -> Tensor:
    """The values of a CSR or CSC matrix, as the tensor that it was built from where possible.

    The backward pass of torch's constructor makes a dense N×N matrix, and this goes around it.
    """
    node: Any = matrix.grad_fn
    if node is not None and node.name() == "SparseCompressedTensorBackward0":
        # torch refuses the saved tensor once a backward pass or an optimiser has run.
        with contextlib.suppress(RuntimeError, AttributeError):
            leaf = getattr(node.next_functions[0][0], "variable", None)
            given = node._saved_values if leaf is None else leaf
            if given.data_ptr() == matrix.detach().values().data_ptr():
                return given
    return matrix.values()


def wrapper_subclass(cls: Any, like: Tensor, shape: Any, strides: Any, offset: Any) -> Any:
    """An instance of the tensor subclass `cls` with a shape, strides and an offset, but no memory.

    It has the type and device of `like`. It is never an inference tensor, so neither are its views.
    """
    if torch.is_inference_mode_enabled():
        with torch.inference_mode(False):
            return wrapper_subclass(cls, like, shape, strides, offset)
    is_real = not _wraps_others(like)  # as the compiler's fake tensors do
    on_host = is_real and like.device.type == "cpu"
    size = 0 if on_host else None
    shell = Tensor._make_wrapper_subclass(
        cls, shape, strides, offset, dtype=like.dtype, device=like.device, storage_size=size
    )
    # The storage has a null address, so all that would follow it must raise instead.
    with without_subclass_overrides():
        if on_host:
            # Its allocator is the meta device's, so this moves it there, where nothing reads.
            shell.untyped_storage().resize_(1)
        if is_real:
            torch._C._set_throw_on_mutable_data_ptr(shell)
    return shell


def mark_as_view(view: Tensor, base: Tensor, like: Tensor) -> None:
    """Gives two of the compiler's wrappers one storage, by which it finds its outputs' aliases."""
    if _wraps_others(like):
        torch._functionalize_unsafe_set(view, base)  # type: ignore[attr-defined]


def refuse_as_data(cls: type, refusal: Callable[[], Exception]) -> None:
    """Makes `plain.data = x` raise for instances of `cls`, whose null address it would take over.

    All that torch asks first is whether the two are compatible, and it asks no subclass. The key
    used here is set only in calls that have a subclass or a dispatch mode.
    """
    question = torch.ops.aten._has_compatible_shallow_copy_type.default

    def answer(target: Tensor, source: Tensor) -> bool:
        if isinstance(target, cls):
            return False  # Module.to asks this too, and then finds another way.
        if isinstance(source, cls):
            raise refusal()
        return question.decompose(target, source)

    _ATEN.impl(question, answer, "PythonTLSSnapshot")


def without_subclass_overrides() -> Any:
    """A context in which torch ignores the `__torch_function__` of tensor subclasses."""
    return torch._C.DisableTorchFunctionSubclass()


def map_instances(kind: type, function: Callable[[Any], Any], nested: Any) -> Any:
    """`nested` with `function` applied to each instance of `kind` in its lists and dicts."""
    return _pytree.tree_map_only(kind, function, nested)


def written_tensors(operation: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that a dispatched operation writes to, with their lists flattened."""
    schema = operation._schema
    given = dict(zip((argument.name for argument in schema.arguments), args, strict=False)) | kwargs
    written = [given.get(argument.name) for argument in schema.arguments if argument.is_write]
    if schema.name.endswith("_") and not schema.name.endswith("__"):
        written += args[:1]  # The schemas of torch.distributed declare no writes.
    return _pytree.tree_leaves(written)


def has_hooks(module: torch.nn.Module) -> bool:
    """Whether a hook on `module` would miss it if its result were computed without calling it."""
    forward = module._forward_hooks or module._forward_pre_hooks
    return bool(forward or module._backward_hooks or module._backward_pre_hooks)


def is_saving_program() -> bool:
    """Whether `torch.jit.trace`, or the tracer of `torch.export`, is recording."""
    if torch.compiler.is_dynamo_compiling():
        return False
    return torch._C._is_tracing() or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)


def is_program_constant(x: Tensor) -> bool:
    """Whether such a program is being recorded, and `x` follows none of its inputs or buffers."""
    if not is_saving_program():
        return False
    if torch._C._is_tracing():
        return torch._C._get_value_trace(x).node().kind() == "prim::Constant"  # type: ignore[attr-defined]
    from torch.fx.experimental import proxy_tensor  # It is slow to import, and loaded by now.

    mode = proxy_tensor.get_proxy_mode()
    return mode is not None and not proxy_tensor.has_proxy_slot(x, mode.tracer)


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Tensors made inside are constants of the program that is being recorded."""
    with contextlib.ExitStack() as stack:
        if (state := torch._C._get_tracing_state()) is not None:
            stack.callback(torch._C._set_tracing_state, state)  # type: ignore[attr-defined]
            torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
        with making_constants(), _python_dispatch._disable_current_modes():
            yield
