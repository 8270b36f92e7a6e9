"""Run examples/symmetric_surrogate.py, and the C control loop that calls its exported model."""

import sys

from tests.c.building import EXAMPLES, ROOT, compile_c, run


def test_surrogate_and_control_loop(tmp_path):
    script = ROOT / "examples" / "symmetric_surrogate.py"
    lines = run(sys.executable, script, tmp_path, PYTHONPATH=ROOT, MPLBACKEND="agg").splitlines()
    values = [float(line.split()[-1]) for line in lines[1:]]
    baseline_error, _, exported_error, max_difference, max_violation = values
    assert exported_error < baseline_error / 3
    assert max_difference < 2e-4
    assert max_violation < 1e-12

    sources = EXAMPLES / "control_loop.c", tmp_path / "bearing.c"
    executable = compile_c(tmp_path / "loop", *sources, f"-I{tmp_path}")
    final_offset = float(run(executable).split()[-1])
    assert abs(final_offset) < 1e-3
