"""Where a network runs, and in which precision."""

import ctypes
import os
import platform
from functools import cache

import torch

from cropcube_models.errors import ModelError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4  # from glibc's malloc.h


def choose_device(name: str) -> torch.device:
    """'auto' is CUDA where present. Raises ModelError for a device that is not there."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, colon, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or (colon and not index.isdecimal())):
        raise ModelError(f"There is no device '{name}'; choose auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ModelError(
            f"Device '{name}' was asked for but torch sees {torch.cuda.device_count()} GPU(s); "
            "use auto or cpu."
        )
    return torch.device(name)


def choose_precision(name: str, device: torch.device) -> str:
    """'auto' is bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if name == "auto":
        return "bfloat16" if _has_bfloat16(device) else "float32"
    if name not in DTYPES:
        raise ModelError(f"There is no precision '{name}'; choose auto, float32 or bfloat16.")
    return name


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # oneDNN's own check also says yes to AVX-512 without the bfloat16 instructions.
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)
    return bool(
        native()
        and torch.backends.mkldnn.is_available()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, for the whole process, unless the user has tuned it.

    By default it maps each activation afresh and returns it, and the kernel then spends longer
    zeroing pages than the network spends on convolutions.
    """
    tuned = any(name.startswith("MALLOC_MMAP_") for name in os.environ)
    if platform.libc_ver()[0] != "glibc" or tuned:
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**30)
    # Threads allocate from heaps of 64 MiB, which are unmapped when empty unless this is larger.
    mallopt(_M_TOP_PAD, 2**26)
