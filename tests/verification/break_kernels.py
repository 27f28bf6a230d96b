"""Break each kernel in turn, in a copy of the source, and check that its tests then fail."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
SAMPLERS = "mcmc/test_samplers.py"

# The file, a piece of it, what that becomes, and the tests that should notice.
BREAKS = [
    ("runtime/random.py", "(b >> 11)", "(b >> 12)", "runtime/test_random.py"),
    ("kernels/multispin/bitwise.py", "undecided & random_bits(streams)", "undecided & (random_bits(streams) | 1)", SAMPLERS),
    ("kernels/multispin/local.py", "for back in range(last):", "for back in range(1):", SAMPLERS),
    ("kernels/multispin/wolff.py", "wanted = images if rule.repels[term] else labels", "wanted = labels", SAMPLERS),
    ("kernels/multispin/tally.py", "(before & low[place]) | (half & carry)", "before & low[place]", SAMPLERS),
    ("kernels/multispin/varying.py", "* DIGITS - 1 - step", "* DIGITS - 1 - (step ^ (step > 1))", "studies/test_efficiency.py"),
    ("kernels/simd/numbers.py", "(others + 1.0)", "(others + 1.03)", SAMPLERS),
    ("kernels/simd/many_states.py", "for earlier in range(link):", "for earlier in range(min(link, 1)):", SAMPLERS),
    ("kernels/simd/swendsen_wang.py", "gain[parent] += own_gain", "gain[parent] += 0.95 * own_gain", SAMPLERS),
    ("kernels/simd/multibondic.py", "< math.exp(gain)", "< math.exp(gain / 4)", "mcmc/test_hard_regimes.py"),
    ("kernels/simd/multibondic.py", "min(gain, 1.0)", "1.0", "mcmc/test_hard_regimes.py"),
    ("learning/chains.py", "_times(ahead, back, states, sums)", "_times(ahead, steps, states, sums)", "learning/test_crf.py"),
    ("exact/elimination/merging.py", "(own[entry] + between)", "(own[entry] + 0.999 * between)", "exact/test_elimination.py"),
    ("exact/elimination/decoding.py", "uniforms[", "0.95 * uniforms[", "inference/test_questions.py"),
    ("models/changes.py", "if is_first:", "if True:", "models"),
    ("hidden/chain.py", "counts[k] * coupling", "counts[k] * (coupling * 0.9)", "hidden"),
    ("inference/propagation.py", "relative - messages[slot]", "relative - messages[slot] * 0.99", "inference/test_questions.py"),
    ("inference/population.py", "value * factors.weight[factor]", "value * (0.95 * factors.weight[factor])", "inference/test_questions.py"),
    ("inference/flows.py", "spare[sister[along]] += flow", "pass", "inference/test_likeliest.py"),
    ("gaussian/factorized.py", "inverse[other] -= inverse[known]", "inverse[other] -= 0.99 * inverse[known]", "gaussian"),
]  # fmt: skip


def is_noticed(file, old, new, tests):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "src", folder, dirs_exist_ok=True)
        path = Path(folder, "mrfisher", file)
        source = path.read_text(encoding="utf-8")
        assert old in source, f"{file} no longer has {old!r}"
        path.write_text(source.replace(old, new), encoding="utf-8")
        environment = os.environ | {"PYTHONPATH": folder, "MRFISHER_CACHE": f"{folder}/cache"}
        command = [sys.executable, "-m", "pytest", "-x", ROOT / "tests" / tests]
        finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    # Code that fails to compile would prove nothing.
    return finished.returncode == 1 and "TypingError" not in finished.stdout


if __name__ == "__main__":
    missed = 0
    for case in BREAKS:
        if all(word in case[0] for word in sys.argv[1:]):
            noticed = is_noticed(*case)
            missed += not noticed
            print("noticed" if noticed else "MISSED ", case[0], flush=True)
    sys.exit(missed)
