"""Compiles each built-in's training call for an H100 without a device, and lowers it for a TPU.

    pip install jax-cuda12-pjrt==JAX_VERSION nvidia-cuda-nvcc-cu12
    python studies/accelerators.py [MODEL ...]

Nothing runs, so this shows what would be launched and how much memory it takes, and no time.
"""
