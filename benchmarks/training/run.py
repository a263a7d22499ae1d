"""Time scoring and training with random weights, and print one JSON line per task. Runs on Python 3.12 and later."""

import argparse
import gc
import json
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import torch
from fixtures import create_pair, install_importer, load_pairs, write_model_directory
from implementations import DEVICE, IMPLEMENTATIONS, measure_precision

# GPU memory that the driver and the loaded kernels take outside PyTorch's allocator.
CUDA_CONTEXT_BYTES = 2**30


def count_operations(pairs, directory, task):
    """Return the matrix operations that `task` needs with each prefix and screenshot computed once a pair."""
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(directory)
    text, vision = config.text_config, config.vision_config
    query_size, key_size = text.num_attention_heads * text.head_dim, text.num_key_value_heads * text.head_dim
    text_weights = (
        text.num_hidden_layers * text.hidden_size * (2 * query_size + 2 * key_size + 3 * text.intermediate_size)
    )
    vision_weights = vision.depth * vision.hidden_size * (4 * vision.hidden_size + 2 * vision.intermediate_size)
    linear = attention = vision_total = 0
    for pair in pairs:
        sequences, patch_counts = [], {}
        for step in pair.steps:
            tensors = step.inputs().tensors
            counts = tensors["image_grid_thw"].prod(1)
            patch_counts |= dict(zip(step.content.images, counts.tolist(), strict=True))
            image_ids = torch.tensor([-1 - list(patch_counts).index(image) for image in step.content.images])
            ids = tensors["input_ids"][0]
            sequences.append(
                ids.masked_scatter(ids == config.image_token_id, image_ids.repeat_interleave(counts // 4)).tolist()
            )
        for previous, ids in pairwise([[], *sorted(sequences)]):
            start = next(
                (index for index, (a, b) in enumerate(zip(previous, ids, strict=False)) if a != b), len(previous)
            )
            linear += 2 * text_weights * (len(ids) - start)
            attention += 2 * text.num_hidden_layers * query_size * (len(ids) ** 2 - start**2)
        vision_total += sum(
            2 * vision_weights * n + 4 * vision.depth * vision.hidden_size * n**2 for n in patch_counts.values()
        )
    # Training is the reference's pass, a forward pass and a backward pass, which LoRA shortens.
    factors = {"score": (1, 1, 1), "lora": (3, 4, 2), "full": (4, 4, 4)}[task]
    return factors[0] * linear + factors[1] * attention + factors[2] * vision_total


def measure_matrix_rate():
    """Return the operations per second of a large matrix product, sustained for two seconds."""
    size, dtype = (8192, torch.bfloat16) if DEVICE.type == "cuda" else (1024, torch.float32)
    matrix = torch.randn(size, size, device=DEVICE, dtype=dtype)
    (matrix @ matrix)[0, 0].item()
    start_time, product_count = time.perf_counter(), 0
    while time.perf_counter() - start_time < 2:
        [matrix @ matrix for _ in range(20)][-1][0, 0].item()
        product_count += 20
    return 2 * size**3 * product_count / (time.perf_counter() - start_time)


def limit_gpu_memory(total_bytes):
    """Make the allocator fail where a GPU with `total_bytes` would, and `mem_get_info` report such a GPU."""
    usable_bytes = total_bytes - CUDA_CONTEXT_BYTES
    torch.cuda.set_per_process_memory_fraction(usable_bytes / torch.cuda.mem_get_info()[1])
    torch.cuda.mem_get_info = lambda device=None: (usable_bytes - torch.cuda.memory_reserved(), total_bytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a parquet file of pairs")
    parser.add_argument("tokenizer", type=Path, help="a directory with Qwen3-VL's tokenizer")
    parser.add_argument("--rows", type=int, nargs="+", default=[0, 1], help="the first row only warms up")
    parser.add_argument("--tasks", nargs="+", choices=["score", "lora", "full", "operations", "precision"])
    parser.add_argument("--implementation", choices=IMPLEMENTATIONS, default="current")
    parser.add_argument("--app", type=Path, default=Path(__file__).parents[2] / "app", help="a checkout's app/")
    parser.add_argument("--shape", choices=["4b", "narrow"], default="4b")
    parser.add_argument("--memory-gib", type=float, help="use only this much of the GPU's memory, as a smaller GPU has")
    arguments = parser.parse_args()
    install_importer(arguments.app)
    from pairsift.training.encoding import Encoder

    if arguments.memory_gib:
        limit_gpu_memory(int(arguments.memory_gib * 2**30))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_model_directory(directory, arguments.tokenizer, arguments.shape)
        first, *pairs = load_pairs(arguments.source, arguments.rows, Encoder(directory, "model"), directory)
        warmup_pair = create_pair(first.chosen[3:5], first.rejected[4:5])
        implementation = IMPLEMENTATIONS[arguments.implementation](directory)
        for task in arguments.tasks or ("score", "lora", "full"):
            result = {"implementation": arguments.implementation, "task": task}
            if task == "operations":
                result |= {
                    name: count_operations(pairs, directory, name) / len(pairs) for name in ("score", "lora", "full")
                }
                result["matrix_rate"] = measure_matrix_rate()
            elif task == "precision":
                result |= measure_precision(directory, pairs)
            else:
                result |= time_task(implementation, task, warmup_pair, pairs)
            print(json.dumps(result), flush=True)


def time_task(implementation, task, warmup_pair, pairs):
    gc.collect()
    if DEVICE.type == "cuda":
        torch.cuda.empty_cache()
    try:
        # For each phase, the times at its start, after `warmup_pair` and at its end.
        phases = implementation.run_task(task, warmup_pair, pairs)
    except torch.OutOfMemoryError as error:
        return {"error": str(error)}
    phase_seconds = [round((end - warm) / len(pairs), 2) for _, warm, end in phases]
    return {
        "seconds_per_pair": round(sum(phase_seconds), 2),
        "phase_seconds": phase_seconds,
        "warmup_seconds": round(sum(warm - start for start, warm, _ in phases), 1),
        "peak_gb": round(torch.cuda.max_memory_allocated() / 1e9, 1) if DEVICE.type == "cuda" else None,
    }


if __name__ == "__main__":
    main()
