"""Moves a task's result to the device that computes the tiles."""

from dask.task_spec import TaskRef

from dc_dask.execution.graph import Graph
from dc_dask.kernel_tests.arithmetic.devices import Device


def copy_to_device(graph: Graph, value: TaskRef, device: Device) -> TaskRef:
    return graph.task("copy-to-gpu", device.run, device.put, value) if device.is_gpu else value
