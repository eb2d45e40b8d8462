"""The program that serves one GGUF file on a Unix socket, until its stdin closes.

A process of its own keeps llama.cpp's logs, signal handlers and crashes away from the window.
Beside the socket lies a file, `template`. Unless it is empty, it replaces the model's own.
"""

import os
import shutil
import sys
import threading
from pathlib import Path


def serve(socket: str, model: str, prefixes: str, context_tokens: str) -> object:
    import psutil
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = model
    params.chat_template = Path(socket).with_name("template").read_text("utf-8")
    params.hostnames = [socket]
    params.slot_save_path = prefixes + os.sep
    params.ui = params.warmup = False
    params.n_ctx = int(context_tokens)
    params.n_parallel = 1
    # A request can be dropped only between batches.
    params.n_batch = params.n_ubatch = 64 if sys.platform == "linux" else 256
    if sys.platform == "linux":
        # On a CPU, flash attention is slow for the short batches that a chat is made of.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    # The weights are repacked on loading, so a mapped file would hold them twice.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.cache_ram_mib = 0
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(max(cores, 2), len(os.sched_getaffinity(0)))
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(cores, 8)
    return xllamacpp.Server(params)


def leave_with_parent(socket: str) -> None:
    os.read(0, 1)
    shutil.rmtree(Path(socket).parent, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    watch = threading.Thread(target=leave_with_parent, args=[sys.argv[1]], daemon=True)
    watch.start()
    server = serve(*sys.argv[1:])
    watch.join()
