"""The C code under AddressSanitizer and UndefinedBehaviorSanitizer."""

import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

from capsulelib import engine
from capsulelib.engine import calls


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    root, program = engine.firmware_dir(), tmp_path_factory.mktemp("host") / "host"
    kernels = [root / "kernels" / f"{name}.c" for name in ("portable", "avx2", "vnni", "neon")]
    sources = [Path(__file__).with_name("host.c"), *root.glob("core/*.c"), *kernels]
    flags = "-O0 -g -Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
    includes = [f"-I{root / 'core'}", f"-I{root / 'kernels'}"]
    subprocess.run(["cc", *flags.split(), *includes, *sources, "-o", program], check=True)

    def run(cases):
        stdin = b"".join(struct.pack("<2I4iI", *o, len(blob)) + blob for o, blob in cases)
        done = subprocess.run([program], input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        lines = [list(map(int, line.split())) for line in done.stdout.splitlines()]
        assert len(lines) == len(cases)
        return lines

    return run


def sealed(blob):
    """With its length and checksum made right again, so that the parser goes on."""
    return bytes(blob[:8] + struct.pack("<2I", len(blob), zlib.crc32(blob[16:])) + blob[16:])


def test_random_models(host, random_case):
    cases = [random_case(seed) for seed in range(16)]
    lines = host([(calls.options(seed, stop), model.blob) for model, _, seed, stop in cases])
    for (model, frames, seed, stop), line in zip(cases, lines, strict=True):
        frame = (np.arange(frames[0].size) ** 2).astype(np.uint8).reshape(frames[:1].shape)
        output = (engine.run(model.as_task("bleeding"), frame, seed, stop).logits * 16).astype(
            np.int8
        )
        assert line == [0] + [zlib.crc32(output.tobytes())] * len(engine.KERNELS)


def test_a_damaged_blob_is_refused_or_runs_alike_on_all_kernels(host, random_case):
    def work(model):
        return sum(v.size**2 * v.steps * v.hidden.weights.size for v in model.levels)

    models = [random_case(seed)[0] for seed in range(60)]
    good = min((model for model in models if len(model.levels) > 1), key=work).blob
    rng, blobs = np.random.default_rng(0), [good[:length] for length in range(20)]
    blobs += [sealed(good[:length]) for length in rng.integers(16, len(good), 40)]
    for at in [*range(16, 84), *range(592, 608), *rng.integers(608, len(good), 100)]:
        for value in (0, 0x80, 0xFF) if at < 608 else (0x80,):
            blobs.append(sealed(good[:at] + bytes([value]) + good[at + 1 :]))
    lines = host([(calls.options(), blob) for blob in blobs])
    assert all(len(set(crcs)) <= 1 for _, *crcs in lines)
    assert {status for status, *_ in lines} == {0, 1, 2, 3, 5, 6, 7}
