"""The machine's GPUs as NVML lists them. Unlike the driver, NVML can be used before a fork."""

import ctypes

from cudasnap._load import load_library
from cudasnap.errors import LoadError, NotFoundError

_UUID_SIZE = 96  # NVML_DEVICE_UUID_V2_BUFFER_SIZE


class Gpu:
    """One physical GPU. `mig_uuids` names the instances that MIG has partitioned it into."""

    __slots__ = ("capability", "mig_uuids", "uuid")

    def __init__(self, capability: tuple[int, int], uuid: str, mig_uuids: list[str]) -> None:
        self.capability = capability
        self.uuid = uuid
        self.mig_uuids = mig_uuids


_gpus: list[Gpu] | None = None


def list_gpus() -> list[Gpu]:
    """The GPUs in PCI bus order, or none if NVML cannot tell. It is asked once, since it is slow."""
    global _gpus
    if _gpus is None:
        try:
            _gpus = _ask(load_library("nvml"))
        except (NotFoundError, LoadError, AttributeError):  # AttributeError: it lacks a function
            _gpus = []
    return _gpus


def _ask(nvml: ctypes.CDLL) -> list[Gpu]:
    """Each NVML function returns 0 for success."""
    if nvml.nvmlInit_v2():
        return []
    try:
        gpus = []
        count, handle = ctypes.c_uint(), ctypes.c_void_p()
        major, minor = ctypes.c_int(), ctypes.c_int()
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
        for index in range(count.value):
            if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)):
                continue  # a GPU that this process may not open, which CUDA leaves out too
            if nvml.nvmlDeviceGetCudaComputeCapability(handle, ctypes.byref(major), ctypes.byref(minor)):
                return []
            gpus.append(Gpu((major.value, minor.value), _uuid(nvml, handle), _mig_uuids(nvml, handle)))
        return gpus
    finally:
        nvml.nvmlShutdown()  # it counts its users, so this does not end anyone else's session


def _uuid(nvml: ctypes.CDLL, handle: ctypes.c_void_p) -> str:
    uuid = ctypes.create_string_buffer(_UUID_SIZE)
    nvml.nvmlDeviceGetUUID(handle, uuid, _UUID_SIZE)
    return uuid.value.decode()


def _mig_uuids(nvml: ctypes.CDLL, handle: ctypes.c_void_p) -> list[str]:
    slots, instance = ctypes.c_uint(), ctypes.c_void_p()
    nvml.nvmlDeviceGetMaxMigDeviceCount(handle, ctypes.byref(slots))  # stays 0 on a GPU without MIG
    return [
        _uuid(nvml, instance)
        for slot in range(slots.value)
        if nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, slot, ctypes.byref(instance)) == 0
    ]
