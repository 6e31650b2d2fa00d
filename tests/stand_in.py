"""A stand-in for a GPU: tensors that report another device, compute on the CPU, and refuse what CUDA refuses.

It finds a tensor that was left on the wrong device. It shows nothing of CUDA graphs, autocast or NCCL.
"""

import sys
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

from ced.models import encoder, hardware
from ced.training.gpu import capture
from tests.training.tape import TapeRecorder

# A build of torch without CUDA cannot report "cuda", and Transformers has its own use for "meta".
DEVICE, CPU = torch.device("lazy", 0), torch.device("cpu")
aten = torch.ops.aten
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        with torch.inference_mode(False):  # Or a view could not share its base's version counter.
            tensor = cls._make_wrapper_subclass(
                cls, values.shape, **layout, dtype=values.dtype, device=DEVICE
            )
        tensor.on_host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, kernel, types, arguments=(), options=None):
        return _compute(kernel, arguments, options or {})

    def __repr__(self):
        return f"DeviceTensor({self.on_host})"

    def __format__(self, spec):
        return format(self.on_host, spec)

    def untyped_storage(self):
        return self.on_host.untyped_storage()

    def tolist(self):
        return self.cpu().tolist()


class DeviceGenerator(torch.Generator):
    """Known by its address, as a kernel is handed another Python object."""

    made = {}  # noqa: RUF012
    device = DEVICE


def _mapped(kind, function, value):
    """torch's `tree_map_only`, for a kernel's lists and tuples alone, which makes it several times faster."""
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, list | tuple):
        return type(value)([_mapped(kind, function, item) for item in value])
    return value


def _compute(kernel, arguments, options):
    leaves = []
    _mapped((torch.Tensor, torch._C.Generator), leaves.append, [*arguments, *options.values()])
    given = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    reads_device = any(isinstance(tensor, DeviceTensor) for tensor in given)
    if kernel.overloadpacket is aten.to:  # Inference mode leaves it whole, with the device in any place.
        with _Kernels():
            return kernel.decompose(*arguments, **options)
    on_device = _is_stand_in(options["device"]) if options.get("device") else reads_device
    for leaf in leaves:
        if isinstance(leaf, torch._C.Generator) and (leaf._cdata in DeviceGenerator.made) != on_device:
            raise RuntimeError(f"{kernel} got a generator of another device")
    _refuse_as_cuda_does(kernel, arguments, options, given, on_device)
    if not (reads_device or on_device):
        return kernel(*arguments, **options)

    plain, values = _mapped(DeviceTensor, lambda tensor: tensor.on_host, (arguments, [*options.values()]))
    named = dict(zip(options, values, strict=True))
    # Forward-mode differentiation asks for zeros without memory, which a wrapper cannot pass on as such.
    real = aten.zeros.default if kernel is aten._efficientzerotensor.default else kernel
    result = real(*plain, **named | ({"device": CPU} if options.get("device") else {}))
    if torch.Tag.inplace_view in kernel.tags:  # The wrapper's shape must change too.
        return return_and_correct_aliasing(kernel, arguments, options, arguments[0])
    own = {id(getattr(tensor, "on_host", tensor)): tensor for tensor in given}

    def wrapped(values):
        if kernel._schema.is_mutable and id(values) in own:
            return own[id(values)]
        return DeviceTensor(values) if on_device else values

    return _mapped(torch.Tensor, wrapped, result)


def _refuse_as_cuda_does(kernel, arguments, options, given, on_device):
    if kernel.overloadpacket is aten.copy_ or options.get("device") or not on_device:
        return
    if kernel.overloadpacket in _INDEXING and isinstance(arguments[0], DeviceTensor):
        given = [
            arguments[0],
            *(tensor for tensor in arguments[2:3] if tensor.dim()),
        ]  # Indices may be anywhere.
    # An elementwise kernel takes a scalar of the host as a number, but cannot write to one.
    takes_scalars = torch.Tag.pointwise in kernel.tags or kernel.overloadpacket in (
        aten.fill_,
        aten.masked_fill_,
    )
    written = arguments[0] if kernel._schema.is_mutable else None
    for tensor in given:
        if not isinstance(tensor, DeviceTensor) and (tensor.dim() or not takes_scalars or tensor is written):
            raise RuntimeError(f"{kernel} got tensors of two devices")
    if kernel.overloadpacket in (aten._fused_adam_, aten._fused_adamw_):
        for tensors in zip(*arguments[:4], strict=True):
            if (
                len(
                    {
                        (t.dtype, *(s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1))
                        for t in tensors
                    }
                )
                > 1
            ):
                raise RuntimeError(f"{kernel} got a parameter, gradient and moments of mixed strides")


def _is_stand_in(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == DEVICE.type


class _Kernels(TorchDispatchMode):
    """Also sees the kernels that make a tensor on the device from none."""

    def __torch_dispatch__(self, kernel, types, arguments=(), options=None):
        return _compute(kernel, arguments, options or {})


class _Constructors(TorchFunctionMode):
    """These build a tensor from Python's numbers where no dispatch mode sees it."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function in (torch.tensor, torch.as_tensor) and _is_stand_in(options.get("device")):
            return function(*arguments, **options | {"device": CPU}).to(DEVICE)
        if function is torch.Tensor.new_tensor and isinstance(arguments[0], DeviceTensor):
            return function(arguments[0].on_host, *arguments[1:], **options).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and type(arguments[1]) is list:
            indices = torch.tensor(arguments[1], dtype=None if arguments[1] else torch.long)
            return function(arguments[0], indices, *arguments[2:])
        return function(*arguments, **options)


def _generator(device="cpu"):
    if not _is_stand_in(device):
        return torch._C.Generator(device)
    generator = DeviceGenerator()
    return DeviceGenerator.made.setdefault(generator._cdata, generator)


@contextmanager
def stand_in_device():
    """Within this, `train.device=cuda` comes to the stand-in. Yields what replaces the CUDA graph."""
    import ced.deployment.predict.classifier
    import ced.training.run  # noqa: F401

    choose, autocast, recorder = hardware.choose_device, torch.autocast, TapeRecorder()
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("ced.") and getattr(module, "choose_device", None) is choose:
                patch.setattr(module, "choose_device", lambda setting: DEVICE if setting == "cuda" else CPU)
        patch.setenv("ACCELERATE_TORCH_DEVICE", str(DEVICE))
        patch.setattr(capture, "recorder_for", lambda device: recorder)
        patch.setitem(encoder._PIECES_PER_BATCH, DEVICE.type, encoder._PIECES_PER_BATCH["cuda"])
        patch.setitem(vars(torch), DEVICE.type, torch.cpu)  # Checkpointing looks for the device's module.
        patch.setattr(torch, "Generator", _generator)
        patch.setattr(
            torch,
            "autocast",
            lambda kind, **how: nullcontext() if _is_stand_in(kind) else autocast(kind, **how),
        )
        patch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
        patch.setattr(torch.cuda, "mem_get_info", lambda device: (2**30, 2**30))
        patch.setattr(
            sys.modules["torch.optim.optimizer"],
            "_get_fused_kernels_supported_devices",
            lambda: ["cpu", DEVICE.type],
        )
        # Autograd has no thread for this device.
        with torch.autograd.set_multithreading_enabled(False), _Constructors(), _Kernels():
            yield recorder
