"""Model files and exported C do not depend on the locale."""

import subprocess
from pathlib import Path

import pytest

LOCALE_SOURCE = Path("/usr/share/i18n/locales/de_DE")


@pytest.mark.skipif(not LOCALE_SOURCE.exists(), reason="requires glibc's locale sources")
def test_decimal_comma_locale_gives_identical_files(tmp_path, run_python):
    command = ["localedef", "-i", LOCALE_SOURCE, "-f", "ISO-8859-1", tmp_path / "de_DE"]
    subprocess.run(command, check=True)
    program = f"""
        import locale
        from pathlib import Path
        import numpy as np
        import hintfast as hf

        X = np.random.default_rng(0).normal(1234.5, 1, (50, 2))
        hints = [hf.Monotonicity([0]), hf.Approximation(0.25, 2000.75)]
        for name in "C", "de_DE":
            locale.setlocale(locale.LC_ALL, name)
            print(locale.str(0.5))
            output_directory = Path({str(tmp_path)!r}, "output", name)
            output_directory.mkdir(parents=True)
            model = hf.HintRegressor(hints, effort=0.01, random_state=0).fit(X, X[:, 0])
            hf.save(model, output_directory / "model.npz")
            hf.export_c(hf.load(output_directory / "model.npz"), output_directory)
    """
    assert run_python(program, LOCPATH=str(tmp_path)).split() == ["0.5", "0,5"]
    expected, actual = (
        {path.name: path.read_bytes() for path in (tmp_path / "output" / name).iterdir()}
        for name in ("C", "de_DE")
    )
    assert expected.keys() == {"model.npz", "model.c", "model.h"}
    assert actual == expected
