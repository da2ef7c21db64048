"""The PyTorch side of the speed study: twins of the built-in models, and the ways to train them.

It does not import JAX. Run as a script, it trains saved runs one after another, as a user's would.
"""

import functools
import math
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False  # the kit's products are in full float32
WARMUP, CLIP = 0.1, 1.0
TABLE = "encoder/table"  # which only a track of tokens has; it scores every position
Params = dict[str, Tensor]


@dataclass(frozen=True)
class Run:
    """One lane of the kit: its initial weights, and its data with the rows of every batch."""

    model: str
    setting: dict[str, float]
    weights: dict[str, np.ndarray]
    x: np.ndarray
    y: np.ndarray
    rows: np.ndarray  # (steps, batch size)


def linear(params: Params, name: str, x: Tensor) -> Tensor:
    return F.linear(x, params[f"{name}/kernel"], params.get(f"{name}/bias"))


def gru(params: Params, x: Tensor, setting: dict[str, float], builtin: bool) -> Tensor:
    weights = [params[f"model/{side}_{kind}"] for kind in ("kernel", "bias") for side in ("input", "hidden")]
    hidden = x.new_zeros(len(x), weights[1].shape[1])
    if builtin:  # the kernel behind nn.GRU
        return torch.gru(x, hidden[None], weights, True, 1, 0.0, True, False, True)[1][0]
    for gates in F.linear(x, weights[0], weights[2]).unbind(1):
        reset_x, keep_x, new_x = gates.chunk(3, -1)
        reset_h, keep_h, new_h = F.linear(hidden, weights[1], weights[3]).chunk(3, -1)
        new = torch.tanh(new_x + torch.sigmoid(reset_x + reset_h) * new_h)
        hidden = new + torch.sigmoid(keep_x + keep_h) * (hidden - new)
    return hidden


def symplectic(params: Params, x: Tensor, setting: dict[str, float], builtin: bool) -> Tensor:
    def gradient(name: str) -> Callable[[Tensor, Tensor], Tensor]:
        kernel = params[f"model/{name}_kernel"]
        scaled = kernel * params[f"model/{name}_gain"][:, None]
        return lambda z, shift: torch.tanh(F.linear(z, kernel) + shift) @ scaled

    velocity, force, step = gradient("kinetic"), gradient("potential"), setting["step"]
    q = p = x.new_zeros(len(x), params["model/kinetic_kernel"].shape[1])
    for drive in linear(params, "model/drive", x).unbind(1):
        q = q + step / 2 * velocity(p, params["model/offset"])
        p = p - step * force(q, drive)
        q = q + step / 2 * velocity(p, params["model/offset"])
    return torch.cat([q, p], -1)


def norm(params: Params, name: str, stream: Tensor) -> Tensor:
    return F.rms_norm(stream, stream.shape[-1:], params[f"{name}/gain"], 1e-6)


def embedded(params: Params, x: Tensor) -> Tensor:
    embed = params["model/embed/kernel"]
    return F.linear(x, embed[:, :-1], embed[:, -1])


def blocks(params: Params, x: Tensor, mixer: Callable[[str, Tensor], Tensor]) -> Tensor:
    """`transformer_tiny`, with `mixer(name, stream)` for its attention."""
    stream = embedded(params, x)
    for layer in range(sum(name.endswith("down/kernel") for name in params)):
        name = f"model/block{layer}_attention"
        stream = stream + mixer(name, norm(params, f"{name}_norm/RMSNorm_0", stream))
        name = f"model/block{layer}_feed_forward"
        normed = norm(params, f"{name}_norm/RMSNorm_0", stream)
        gate, value = linear(params, f"{name}/FeedForward_0/up", normed).chunk(2, -1)
        stream = stream + linear(params, f"{name}/FeedForward_0/down", F.silu(gate) * value)
    stream = norm(params, "model/final_norm/RMSNorm_0", stream)
    return stream if TABLE in params else stream[:, -1]


def transformer(params: Params, x: Tensor, setting: dict[str, float], builtin: bool) -> Tensor:
    (batch, length, _), heads = x.shape, 4
    size = len(params["model/embed/kernel"]) // heads
    rates = 10_000.0 ** (-torch.arange(size // 2, device=x.device) / (size // 2))
    angles = torch.outer(torch.arange(length, device=x.device), rates)
    cos, sin = angles.cos(), angles.sin()
    hidden = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)

    def rope(vectors: Tensor) -> Tensor:
        first, second = vectors.chunk(2, -1)
        return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)

    def attention(name: str, stream: Tensor) -> Tensor:
        projected = linear(params, f"{name}/Attention_0/inputs", stream)
        queries, keys, values = projected.view(batch, length, 3, heads, size).permute(2, 0, 3, 1, 4)
        if builtin:
            mixed = F.scaled_dot_product_attention(rope(queries), rope(keys), values, is_causal=True)
        else:
            logits = rope(queries) @ rope(keys).mT * size**-0.5
            mixed = logits.masked_fill(hidden, -math.inf).softmax(-1) @ values
        return linear(params, f"{name}/Attention_0/output", mixed.transpose(1, 2).flatten(2))

    return blocks(params, x, attention)


def convolved(params: Params, name: str, x: Tensor) -> Tensor:
    taps = params[f"{name}/taps"].flip(-1)[:, None]
    return F.conv1d(
        F.pad(x.mT, (taps.shape[-1] - 1, 0)), taps, params.get(f"{name}/bias"), groups=len(taps)
    ).mT


def filtered(params: Params, name: str, x: Tensor, heads: int) -> Tensor:
    """A projection through its short convolution, as `(batch, heads, time, size)`."""
    features = F.silu(convolved(params, f"{name}_convolution", linear(params, name, x)))
    return features.unflatten(-1, (heads, -1)).transpose(1, 2)


def step_and_decays(params: Params, name: str, x: Tensor) -> tuple[Tensor, Tensor]:
    """Δ for each head and time, and the decay from each time to each later one: the chunked form's matrix."""
    step = F.softplus(linear(params, f"{name}/step", x) + params[f"{name}/decay/bias"])
    logs = (-step * params[f"{name}/decay/log_rate"].exp()).mT.cumsum(-1)
    later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device).triu(1)
    return step.mT[..., None], (logs[..., None] - logs[..., None, :]).masked_fill(later, -math.inf).exp()


def mamba2(params: Params, x: Tensor, setting: dict[str, float], builtin: bool) -> Tensor:
    stream = embedded(params, x)
    for name in ("model/block0", "model/block1"):
        u = norm(params, f"{name}_norm", stream)
        x, write, read = (
            filtered(params, f"{name}/{n}", u, h) for n, h in (("x", 4), ("write", 1), ("read", 1))
        )
        step, decays = step_and_decays(params, name, u)
        y = (decays * (read @ write.mT)) @ (step * x) + params[f"{name}/skip"][:, None, None] * x
        gated = y.transpose(1, 2).flatten(2) * F.silu(linear(params, f"{name}/gate", u))
        stream = stream + linear(params, f"{name}/output", norm(params, f"{name}/norm", gated))
    return norm(params, "model/final_norm", stream)[:, -1]


def gated_deltanet(params: Params, x: Tensor, setting: dict[str, float], builtin: bool) -> Tensor:
    def delta_rule(slot: str, u: Tensor) -> Tensor:
        name = f"{slot}/GatedDeltaRule_0"
        q, k, v = (filtered(params, f"{name}/{part}", u, 2) for part in ("query", "key", "value"))
        q, k, beta = (
            F.normalize(q, dim=-1),
            F.normalize(k, dim=-1),
            linear(params, f"{name}/beta", u).sigmoid(),
        )
        beta, decays = beta.mT[..., None], step_and_decays(params, name, u)[1]
        overlaps = beta * decays * (k @ k.mT)
        added = torch.linalg.solve_triangular(overlaps, beta * v, upper=False, unitriangular=True)
        y = norm(params, f"{name}/norm", (decays * (q @ k.mT)) @ added * q.shape[-1] ** -0.5)
        gate = F.silu(linear(params, f"{name}/gate", u))
        return linear(params, f"{name}/output", y.transpose(1, 2).flatten(2) * gate)

    return blocks(params, x, delta_rule)


def min_gru(params: Params, x: Tensor, setting: dict[str, float], builtin: bool) -> Tensor:
    def mixer(slot: str, stream: Tensor) -> Tensor:
        name = f"{slot}/MinGRUMixer_0"
        u = convolved(params, f"{name}/convolution", stream)
        gates = (linear(params, f"{name}/gate", u) + params[f"{name}/bias"]).sigmoid()
        states = [torch.zeros_like(gates[:, 0])]
        for candidate, gate in zip(
            linear(params, f"{name}/candidate", u).unbind(1), gates.unbind(1), strict=True
        ):
            states.append(torch.lerp(states[-1], candidate, gate))
        return linear(params, f"{name}/output", torch.stack(states[1:], 1))

    return blocks(params, x, mixer)


def cnn(params: Params, x: Tensor, setting: dict[str, float], builtin: bool) -> Tensor:
    """The dense layer is computed where it is read, at the last position."""
    x = x.mT
    for depth, layer in enumerate(("convolution0", "convolution1", "convolution2", "dense")):
        kernel = params[f"model/{layer}/kernel"].unflatten(1, (-1, x.shape[1])).mT
        span = (kernel.shape[-1] - 1) * 2**depth
        padded = F.pad(x, (span, 0))[..., -span - 1 if layer == "dense" else 0 :]
        x = F.conv1d(padded, kernel, params[f"model/{layer}/bias"], dilation=2**depth).relu()
    return x[..., -1]


def linear_forecast(params: Params, x: Tensor, setting: dict[str, float], builtin: bool) -> Tensor:
    return linear(params, "model/map", x.mT).flatten(1)


def nlinear(params: Params, x: Tensor, setting: dict[str, float], builtin: bool) -> Tensor:
    return linear_forecast(params, x - x[:, -1:], setting, builtin) + x[:, -1]


MODELS = {"rnn_small": gru, "transformer_tiny": transformer, "linear": linear_forecast} | {
    twin.__name__: twin for twin in (symplectic, mamba2, gated_deltanet, min_gru, cnn, nlinear)
}


def loss_of(
    model: str, builtin: bool, params: Params, x: Tensor, y: Tensor, setting: dict[str, float]
) -> Tensor:
    if TABLE in params:
        logits = linear(
            params, "head", MODELS[model](params, F.embedding(x, params[TABLE]), setting, builtin)
        )
        return F.cross_entropy(logits.flatten(0, 1), y.flatten().long())
    output = MODELS[model](params, x, setting, builtin)
    return ((linear(params, "head", output) if "head/kernel" in params else output) - y).square().mean()


@functools.cache
def loss_function(model: str, way: str) -> Callable[..., Tensor]:
    loss = functools.partial(loss_of, model, way == "eager")
    if way == "vmap":
        return torch.func.vmap(loss, in_dims=(0, 0, 0, None))
    return torch.compile(loss, dynamic=False) if way == "compile" else loss


def rate_factor(step: int, steps: int) -> float:
    warmup = round(WARMUP * steps)
    if step < warmup:
        return (step + 1) / warmup
    return 0.5 + 0.5 * math.cos(math.pi * (step - warmup) / (steps - warmup))


def _train(runs: Sequence[Run], way: str, fused: bool) -> np.ndarray:
    """Trains one run, or under vmap several of one setting. Returns the losses, `(runs, steps)`."""

    def tensor(arrays: list[np.ndarray]) -> Tensor:
        return torch.tensor(
            np.stack(arrays) if way == "vmap" else np.ascontiguousarray(arrays[0]), device=DEVICE
        )

    first, steps = runs[0], len(runs[0].rows)
    # PyTorch keeps a layer's weights as (outputs, inputs).
    params = {
        name: tensor(
            [run.weights[name] if name == TABLE else run.weights[name].T for run in runs]
        ).requires_grad_()
        for name in first.weights
    }
    x, y = tensor([run.x[run.rows] for run in runs]), tensor([run.y[run.rows] for run in runs])
    decay = first.setting["weight_decay"]
    optimizer = torch.optim.AdamW(params.values(), weight_decay=decay, fused=fused or None)
    loss_at, losses = loss_function(first.model, way), []
    step_axis = 1 if way == "vmap" else 0
    for step, batch in enumerate(zip(x.unbind(step_axis), y.unbind(step_axis), strict=True)):
        optimizer.param_groups[0]["lr"] = first.setting["lr"] * rate_factor(step, steps)
        optimizer.zero_grad()
        loss = loss_at(params, *batch, first.setting)
        loss.sum().backward()
        if way == "vmap":
            _clip_each([param.grad for param in params.values()])
        else:
            torch.nn.utils.clip_grad_norm_(params.values(), CLIP, foreach=fused or None)
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses, -1).cpu().numpy().reshape(len(runs), steps)


def _clip_each(gradients: list[Tensor]) -> None:
    scale = (CLIP / torch.cat([gradient.flatten(1) for gradient in gradients], 1).norm(dim=1)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(scale.view(-1, *[1] * (gradient.ndim - 1)))


def train(runs: Sequence[Run], way: str, threads: int, fused: bool = True) -> np.ndarray:
    torch.set_num_threads(threads)
    if way == "vmap":
        return _train(runs, way, fused)
    return np.concatenate([_train([run], way, fused) for run in runs])


def worker_pool(cores: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"))


def train_in_processes(pool: ProcessPoolExecutor, cores: int, runs: Sequence[Run], way: str) -> np.ndarray:
    shares = [[runs[at] for at in share] for share in np.array_split(range(len(runs)), cores) if len(share)]
    return np.concatenate(list(pool.map(functools.partial(train, way=way, threads=1), shares)))


def matmul(size: int, repeats: int, threads: int) -> None:
    torch.set_num_threads(threads)
    matrix = torch.ones(size, size, device=DEVICE)
    for _ in range(repeats):
        product = matrix @ matrix
    product[0, 0].item()


def save(path: str, runs: Sequence[Run]) -> None:
    def as_tensors(value: object) -> object:
        if isinstance(value, dict):
            return {name: as_tensors(item) for name, item in value.items()}
        return torch.tensor(value) if isinstance(value, np.ndarray) else value

    torch.save([as_tensors(vars(run)) for run in runs], path)


def _as_arrays(value: object) -> object:
    if isinstance(value, dict):
        return {name: _as_arrays(item) for name, item in value.items()}
    return value.numpy() if isinstance(value, Tensor) else value


if __name__ == "__main__":
    saved = [Run(**_as_arrays(fields)) for fields in torch.load(sys.argv[1], weights_only=True)]
    train(saved, "eager", threads=int(sys.argv[2]), fused=False)
