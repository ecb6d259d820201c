"""Sees every operation of torch and every native kernel, and queues or captures it."""

import contextlib
import ctypes
import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import fastppr

from .timeline import Timeline

aten = torch.ops.aten
EMULATED = "cuda" in fastppr.build_info()["instruction_sets"]
ALLOCATIONS = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
LEAST_ADDRESS = 2**32  # A smaller number that lies in no tensor is a size.
unseen = torch._C._DisableTorchDispatch


def is_wrapper(x):
    """Whether `x` only stands for other tensors, as SparseFeatures do."""
    return type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def is_on_device(x):
    return getattr(x, "claims_the_device", False) if is_wrapper(x) else bool(blocks(x))


def storages(x):
    while torch._C._functorch.is_functorch_wrapped_tensor(x):
        x = torch._C._functorch.get_unwrapped(x)
    if x.layout is torch.strided:
        return [x.untyped_storage()] if torch._C._has_storage(x) else []
    with unseen(), torch.no_grad():
        if x.layout is torch.sparse_coo:
            parts = x._indices(), x._values()
        elif x.layout is torch.sparse_csr:
            parts = x.crow_indices(), x.col_indices(), x.values()
        else:
            parts = x.ccol_indices(), x.row_indices(), x.values()
    return [part.untyped_storage() for part in parts]


def blocks(*tensors):
    return [s.block for x in tensors for s in storages(x) if hasattr(s, "block")]


def tensors_in(*values):
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]


class Address:
    """What a capture keeps of a tensor on the device, which does not keep its memory."""

    def __init__(self, x):
        self.storage, self.dtype = weakref.ref(x.untyped_storage()), x.dtype
        self.view = (x.storage_offset(), x.shape, x.stride())

    def tensor(self):
        return torch.empty(0, dtype=self.dtype).set_(self.storage(), *self.view)


class Capture:
    """Stands for torch.cuda.CUDAGraph. It owns only the memory that was allocated inside it."""

    def __init__(self, machine):
        self.machine, self.work, self.pool = machine, [], []

    def replay(self):
        self.machine.replays += 1
        for name, read, written, run in self.work:
            self.machine.timeline.queue(name, read, written)
            with unseen(), torch.no_grad():
                run()


class Machine(TorchDispatchMode):
    """`launches` names the queued work, and `downloaded` counts the bytes sent to the host."""

    def __init__(self):
        super().__init__()
        self.timeline, self.launches = Timeline(), []
        self.downloaded = self.replays = 0
        self.current_device = 0  # Others can be made current, but hold nothing.
        self.pinned = weakref.WeakValueDictionary()  # storages, by address
        self._destination = None  # where a factory or a transfer was told to put its result
        self._last_on_device = False  # stands in for that where torch's C++ calls a factory

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    @property
    def waits(self):
        return self.timeline.waits

    def reset_counts(self):
        self.waits.clear()
        self.launches.clear()
        self.downloaded = 0

    @contextlib.contextmanager
    def placing(self, on_device):
        before, self._destination = self._destination, on_device
        try:
            yield
        finally:
            self._destination = before

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = tensors_in(args, kwargs)
        if any(map(is_wrapper, inputs)):
            return NotImplemented  # The wrapper's own operations come back here.
        with self:  # These are made of other operations.
            if op.namespace == "fastppr":
                return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
            if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        read = blocks(*inputs)
        if inputs:
            self._last_on_device = bool(read)
        on_device = self._last_on_device if self._destination is None else self._destination
        if not (read or on_device) or op.is_view or op.namespace != "aten":
            return op(*args, **kwargs)
        if op is aten.scalar_tensor.default:  # A number that a kernel gets as an argument.
            return op(*args, **kwargs)
        return self._run(op, args, kwargs, inputs, read, on_device)

    def _run(self, op, args, kwargs, inputs, read, on_device):
        given = dict(zip((a.name for a in op._schema.arguments), args, strict=False)) | kwargs
        changed = [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
        changed = tensors_in([given.get(name) for name in changed])
        capture, allocates = self.timeline.capture, op.overloadpacket in ALLOCATIONS
        if capture is not None and changed:  # A capture runs nothing.
            result, made = (changed[0] if op._schema.returns else None), []
        else:
            result = op(*args, **kwargs)
            made = [] if changed or not on_device else tensors_in(result)
        self._allocate(made + [x for x in changed if blocks(x)])
        if not allocates:
            run = capture and self._recorded(op, args, kwargs, made)
            self._queue(op.name(), read, blocks(*made, *changed), run)
            if self._destination is None and self._waits(op, given, inputs):
                self.timeline.wait(op.name())
        return result

    def _allocate(self, tensors):
        for storage in (s for x in tensors for s in storages(x)):
            if not hasattr(storage, "block"):
                self.timeline.allocate(storage)
                if self.timeline.capture is not None:
                    self.timeline.capture.pool.append(storage)
            storage.block.start, storage.block.size = storage.data_ptr(), storage.nbytes()

    def _waits(self, op, given, inputs):
        kind = op.overloadpacket
        if kind is aten.copy_ and bool(blocks(inputs[0])) != bool(blocks(inputs[1])):
            self.downloaded += 0 if blocks(inputs[0]) else inputs[0].nbytes
            return inputs[1].dim() > 0 or not blocks(inputs[0])
        on_host = [x for x in inputs if x.dim() and not blocks(x)]
        if kind in INDEXING and blocks(inputs[0]):
            indices = tensors_in(given["indices"])
            return bool(on_host) or any(x.dtype is torch.bool for x in indices)
        if on_host:
            raise RuntimeError(f"Expected all tensors to be on the same device in {op.name()}")
        if kind is aten.repeat_interleave:
            return given.get("output_size") is None
        return kind is aten._coalesce or not WAITING_TAGS.isdisjoint(op.tags)

    def _recorded(self, op, args, kwargs, made):
        def freeze(x):
            if not isinstance(x, torch.Tensor):
                return x
            return Address(x) if blocks(x) else x.detach().clone()

        frozen = tree_map(freeze, (args, kwargs, made))

        def run():
            args, kwargs, made = tree_map(lambda x: x.tensor() if type(x) is Address else x, frozen)
            for kept, new in zip(made, tensors_in(op(*args, **kwargs)), strict=False):
                kept.copy_(new)

        return run

    def _queue(self, name, read, written, run):
        self.launches.append(name)
        if self.timeline.capture is None:
            self.timeline.queue(name, read, written)
        else:
            self.timeline.capture.work.append((name, read, written, run))

    def blocks_at(self, values):
        """The blocks that a native call's arguments point into."""
        found = []
        for value in values:
            if type(value) is tuple:
                found += self.blocks_at(value)
            elif type(value) is int and value > 2**16:
                block = self.timeline.block_at(value)
                assert block or value < LEAST_ADDRESS, "a kernel got host memory or freed memory"
                found += [block] if block else []
            else:
                found += getattr(value, "blocks", [])
        return found

    def launch(self, kernel, where, *arguments):
        """Stands in front of each kernel of the native module."""
        *settings, device, stream = where
        if device < 0:
            return kernel(where, *arguments)
        assert (device, self.current_device, stream) == (0, 0, self.timeline.stream.cuda_stream)
        used = self.blocks_at(arguments)

        def run():
            kernel(where if EMULATED else (*settings, -1, 0), *arguments)

        self._queue(kernel.__name__, used, [block for block in used if not block.written], run)
        return run() if self.timeline.capture is None else None

    def launch_with_flag(self, kernel, where, *arguments):
        """For a kernel that may set a word of the host's, which shows only after a wait."""
        if where[2] < 0:
            return kernel(where, *arguments)
        *others, address = arguments
        assert address in self.pinned, "a kernel got host memory that is not pinned"
        storage, word = weakref.ref(self.pinned[address]), ctypes.c_int32()

        def on_private_word(*given):
            kernel(*given, ctypes.addressof(word))

        def arrive():
            assert storage() is not None, "pinned memory was freed under a kernel"
            ctypes.c_int32.from_address(address).value |= word.value

        on_private_word.__name__ = kernel.__name__
        self.launch(on_private_word, where, *others)
        self.timeline.stream.downloads.append(arrive)
