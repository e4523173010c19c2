"""Our torch networks, traced and compiled by OpenVINO, which runs them several times as fast on a CPU."""

import importlib
import queue
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from actdecode.data import Array

CONVERTER = "openvino.tools.ovc"
MOST_STREAMS = 8


def compile_probe(probe: nn.Module, shape: Sequence[int], cpus: int) -> Callable[[Array], Sequence[Array]]:
    """Return `probe` as a function of uint8 arrays of one shape. Calls from threads run side by side."""
    openvino = _import_silently()
    streams = min(cpus, MOST_STREAMS)
    options = {
        "INFERENCE_PRECISION_HINT": "f32",  # some CPUs default to 16 bits
        "INFERENCE_NUM_THREADS": cpus,
        "NUM_STREAMS": streams,
        "ENABLE_CPU_PINNING": False,  # jobs that share a node would all pin themselves to its first cores
    }
    compiled = openvino.Core().compile_model(_convert(openvino, probe, shape), "CPU", options)
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(streams):
        idle.put(compiled.create_infer_request())

    def run(frames: Array) -> Sequence[Array]:
        request = idle.get()
        try:
            request.start_async(frames, share_inputs=True)
            request.wait()
            return [tensor.data.copy() for tensor in request.output_tensors]
        finally:
            idle.put(request)

    return run


def _import_silently() -> Any:
    """Import OpenVINO without its optional converter, which reports to Intel as soon as it is imported."""
    blocked = sys.modules.setdefault(CONVERTER, None) is None  # type: ignore[arg-type]
    try:
        return importlib.import_module("openvino")
    finally:
        if blocked:
            del sys.modules[CONVERTER]


def _convert(openvino: Any, probe: nn.Module, shape: Sequence[int]) -> Any:
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    example = torch.zeros(*shape, dtype=torch.uint8)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # that the trace fits one shape only
        traced = torch.jit.trace(probe, example, check_trace=False)
    frontend = openvino.frontend.FrontEndManager().load_by_framework("pytorch")
    # The weights are copied, so that the compiled model does not depend on the traced one staying alive.
    decoder = TorchScriptPythonDecoder(traced, example_input=(example,), shared_memory=False)
    source = frontend.load(decoder)  # which holds no reference to the decoder
    (frames,) = source.get_inputs()
    source.set_partial_shape(frames, openvino.PartialShape(list(shape)))
    source.set_element_type(frames, openvino.Type.u8)
    return frontend.convert(source)
