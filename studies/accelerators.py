"""Compiles each built-in's training call for an H100 without a device, and lowers it for a TPU.

    pip install jax-cuda12-pjrt==JAX_VERSION nvidia-cuda-nvcc-cu12
    python studies/accelerators.py [MODEL ...]

Nothing runs, so this shows what would be launched and how much memory it takes, and no time.
"""

import re
import sys
from dataclasses import replace
from typing import Any

import jax
from jax.experimental import topologies

import bench
from bench.core import catalog
from bench.core.sweep import Sweep
from bench.experiment.tuning.space import space_for
from bench.training.compilation.compiler import options_for
from bench.training.data import Data
from bench.training.devices.placement import Placement, choose_placement, placement_on
from bench.training.runtime import LaneFunction, Runtime, numerics
from bench.training.trainer import Trainer

ON_SEQUENCE = ("transformer_tiny", "spherical_rope")  # the others train on dynamics
H100 = {  # NVIDIA's figures for the SXM card of 80 GB
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 79 * 2**30,
    "memory_bandwidth": 3_350 * 10**9,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{ major: 9 }",
}
_LAUNCH = re.compile(r" (fusion|custom-call|copy|sort)\(")
_LOOP = re.compile(r" while\(.*?body=%?([\w.-]+)(?:.*known_trip_count\W+n\W+(\d+))?")


class Uncompiled(Runtime):
    def compile_over_lanes(self, one_lane: LaneFunction, *_: Any) -> Any:
        return one_lane


def an_h100() -> Any:
    figures = " ".join(f"{name}: {value}" for name, value in H100.items())
    versions = "runtime_version { major: 12 minor: 9 } dnn_version_info { major: 9 minor: 7 }"
    described = (
        f'gpu_device_info {{ {figures} }} {versions} platform_name: "CUDA" device_description_str: "H100"'
    )
    return topologies.get_topology_desc("", "cuda", target_config=described, topology="1x1x1").devices[0]


def traced(one_lane: LaneFunction, placement: Placement) -> jax.stages.Traced:
    def shaped(tree: Any, rows: tuple[int, ...], sharding: Any) -> Any:
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*rows, *x.shape), x.dtype, sharding=sharding), tree
        )

    shared = shaped(one_lane.shared, (), placement.everywhere)
    own = shaped(one_lane.own, (placement.lanes,), placement.by_lane)
    return jax.jit(placement.spread(one_lane.make())).trace(shared, own)


def launches(text: str) -> tuple[int, int]:
    """The kernels and copies of one call, and its loops of unknown length, which the host would drive."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%?([\w.-]+) \(.*?\{$(.*?)^\}", text, re.M | re.S))

    def count(name: str) -> int:
        inner = (int(trips or 1) * count(body) for body, trips in _LOOP.findall(bodies[name]))
        return len(_LAUNCH.findall(bodies[name])) + sum(inner)

    entry = re.findall(r"^ENTRY %?([\w.-]+)", text, re.M)[0]
    return count(entry), sum(not trips for _, trips in _LOOP.findall(text))


def row(name: str, runtime: Runtime, gpu: Any) -> str:
    idea, track = (
        catalog.load_idea("idea", name),
        catalog.load_track("sequence" if name in ON_SEQUENCE else "dynamics")(),
    )
    trainer = Trainer(idea, bench.Protocol(), Data(track, track.budget, runtime), runtime)
    programs = trainer.programs(space_for(idea, Sweep()).start)
    placement = programs.placement = placement_on((gpu,)).for_step(programs.step_flops)
    options = options_for("gpu", deterministic=True) | {"xla_gpu_autotune_level": 0}
    compiled = traced(programs.advance, placement).lower().compile(options)
    kernels, host_loops = launches(compiled.as_text())
    memory = compiled.memory_analysis()
    held = memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
    for_tpu = traced(programs.advance, replace(placement, devices=tuple(jax.devices()[:1])))
    for_tpu.lower(lowering_platforms=("tpu",))  # raises if it cannot
    work = placement.lanes * programs.step_flops / 1e9
    each = kernels / programs.even_chunk
    return f"| `{name}` | {placement.lanes} | {work:.1f} | {each:.0f} | {host_loops} | {held / 1e6:.0f} |"


def main(names: list[str]) -> None:
    jax.config.update("jax_platforms", "cpu")  # the plug-in is only asked to compile
    with numerics(), Uncompiled(choose_placement()) as runtime:
        gpu = an_h100()
        print("| Model | Lanes | GFLOP a step | Kernels a step | Loops driven by the host | MB |")
        print("|---|---|---|---|---|---|")
        for name in names or catalog.files("idea"):
            print(row(name, runtime, gpu), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
