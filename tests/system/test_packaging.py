"""The wheels' settings, and the search for OpenMP, with stand-ins for a Mac's programs."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are for Linux")

# Apple's clang has no -fopenmp of its own, and finds neither omp.h nor libomp unless it is told.
APPLE_CLANG = """
case " $* " in
  *" -Xpreprocessor -fopenmp "*) case "$*" in *-I/keg/include*) exit 0;; esac;;
  *" -lomp "*) case "$*" in *-L/keg/lib*) exit 0;; esac;;
esac
exit 1
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    def program(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(ROOT)
    return program


@pytest.mark.parametrize(
    ("platform", "build", "expected"),
    [
        ("linux", "cp311-manylinux_x86_64", {}),
        ("macos", "cp311-macosx_arm64", {"MACOSX_DEPLOYMENT_TARGET": "15.0"}),
        ("windows", "cp311-win_amd64", {"DIST_EXTRA_CONFIG": "tools/mingw.cfg"}),
    ],
)
def test_cibuildwheel_can_evaluate_the_settings(program, platform, build, expected):
    options = pytest.importorskip("cibuildwheel.options")
    program("sw_vers", "echo 15.6.1")
    settings = options.Options(platform, options.CommandLineArguments.defaults(), {})
    assert settings.globals.build_selector(build)
    found = settings.build_options(build)
    assert found.environment.as_dictionary(os.environ) == os.environ | expected
    assert "smoke_test.py" in found.test_command


@pytest.mark.parametrize("found_by", ["brew", "flags", None])
def test_a_mac_s_libomp_is_found(program, monkeypatch, found_by):
    setuptools = pytest.importorskip("setuptools")
    from distutils import ccompiler, sysconfig

    program("apple-clang", APPLE_CLANG)
    if found_by == "brew":
        program("brew", "echo /keg")
    flags = {"CPPFLAGS": "-I/keg/include", "LDFLAGS": "-L/keg/lib"} if found_by == "flags" else {}
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"], "CC": "apple-clang", **flags})
    sysconfig.customize_compiler(compiler := ccompiler.new_compiler())
    monkeypatch.setattr(setuptools, "setup", lambda **settings: None)
    monkeypatch.setitem(sys.modules, "Cython.Build", SimpleNamespace(cythonize=lambda *a, **k: []))
    search = runpy.run_path("setup.py")["BuildKernels"].openmp_flags
    monkeypatch.setitem(search.__globals__, "sys", SimpleNamespace(platform="darwin", stderr=None))
    assert ("-lomp" in search(SimpleNamespace(compiler=compiler))[1]) == bool(found_by)


def test_llvm_s_threads_do_not_spin_unless_the_user_chooses():
    compiler = shutil.which("cc") or pytest.skip("needs a compiler, to find libomp")
    library = subprocess.check_output([compiler, "-print-file-name=libomp.so.5"], text=True).strip()
    if not os.path.isabs(library):
        pytest.skip("needs LLVM's libomp")
    script = "from geneimpute import impute; import ctypes; "
    script += f"print(ctypes.CDLL({library!r}).kmp_get_blocktime())"
    for given, expected in (({}, "0"), ({"KMP_BLOCKTIME": "7"}, "7")):
        variables = {"PATH": os.environ["PATH"], "LD_PRELOAD": library, **given}
        assert (
            subprocess.check_output(
                [sys.executable, "-c", script], env=variables, text=True
            ).strip()
            == expected
        )
