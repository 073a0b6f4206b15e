"""Build the kernels.

Every `csrc/*.c` is compiled once per instruction set into one static library, and every
`geneimpute/_kernels/*.pyx` becomes an extension, built for the baseline and linked to it.
`csrc/text_numbers.cpp`, which calls the C++ standard library, is compiled once, for `text` alone.
"""

import os
import platform
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

KERNELS = Path("geneimpute/_kernels")
HEADERS = sorted(str(path) for path in Path("csrc").glob("*.h"))
SHARED_UTILITY = "geneimpute._kernels._memoryviews"
STABLE_ABI = {"py_limited_api": True, "define_macros": [("Py_LIMITED_API", "0x030B0000")]}

# Never -ffast-math: NaN means missing.
KERNEL_FLAGS = ["-O3", "-g0", "-std=gnu11", "-fno-math-errno", "-ffp-contract=fast", "-Wall"]
CPP_FLAGS = ["-O3", "-g0", "-std=c++17", "-fno-math-errno", "-ffp-contract=off", "-Wall"]
ISA_FLAGS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    ISA_FLAGS["avx2"] = ["-mavx2", "-mfma", "-mbmi", "-mpopcnt"]
    ISA_FLAGS["avx512"] = [
        *ISA_FLAGS["avx2"],
        *("-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"),
    ]

if sys.platform == "win32":
    # MinGW's GCC spills AVX registers to a stack that it cannot align.
    KERNEL_FLAGS.append("-Wa,-muse-unaligned-vector-move")
if sys.platform == "darwin":
    # A universal Python would ask for two architectures, but ISA_FLAGS suit only one.
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")

SANITIZER_FLAGS = []
if SANITIZERS := os.environ.get("GENEIMPUTE_SANITIZE"):
    SANITIZER_FLAGS = [f"-fsanitize={SANITIZERS}", "-fno-sanitize-recover=all"]
    # Python builds with -fwrapv, which would hide signed overflow.
    SANITIZER_FLAGS += ["-O1", "-g1", "-fno-omit-frame-pointer", "-fno-wrapv"]

OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            raise PlatformError(
                "geneimpute's kernels use GCC's vector extensions, which MSVC lacks: "
                "build with MinGW-w64, as docs/installing.md describes"
            )
        self.parallel = self.parallel or min(os.cpu_count() or 1, 8)
        compile_flags, link_flags = self.openmp_flags()
        compile_flags += SANITIZER_FLAGS
        link_flags += SANITIZER_FLAGS
        self.rebuild_if_changed([*self.compiler.compiler_so, *KERNEL_FLAGS, *compile_flags])
        library = self.build_micro_kernels()
        for extension in self.extensions:
            extension.include_dirs.append("csrc")
            extension.extra_compile_args += ["-O2", "-g0", "-fno-math-errno", *compile_flags]
            extension.extra_link_args += link_flags
            if extension.name != SHARED_UTILITY:
                extension.extra_objects.append(library)
                extension.depends += [library, *HEADERS]
            if extension.name.endswith(".text"):
                numbers = self.compile_for("csrc/text_numbers.cpp", "baseline")
                extension.extra_objects.append(numbers)
                extension.depends.append(numbers)
                extension.language = "c++"
        super().build_extensions()

    def rebuild_if_changed(self, command: list[str]) -> None:
        """Drop objects from another compiler or other flags: file times cannot tell them apart."""
        stamp = Path(self.build_temp, "command.txt")
        if stamp.exists() and stamp.read_text() != " ".join(command):
            shutil.rmtree(self.build_temp)
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.write_text(" ".join(command))

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        """The compiler's and the linker's flags for OpenMP; none if it is absent or unwanted."""
        candidates = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
        if os.environ.get("GENEIMPUTE_OPENMP") == "0":
            candidates = []
        for compile_flags, link_flags in candidates:
            with tempfile.TemporaryDirectory() as folder:
                probe = Path(folder, "probe.c")
                probe.write_text(OPENMP_PROBE)
                try:
                    objects = self.compiler.compile(
                        [str(probe)], folder, extra_postargs=compile_flags
                    )
                    self.compiler.link_executable(
                        objects, "probe", folder, extra_postargs=link_flags
                    )
                except (CompileError, LinkError):
                    continue
                return compile_flags, link_flags
        print("geneimpute: building without OpenMP; kernels will use one thread", file=sys.stderr)
        return [], []

    def build_micro_kernels(self) -> str:
        jobs = [
            (str(source), isa) for source in sorted(Path("csrc").glob("*.c")) for isa in ISA_FLAGS
        ]
        with ThreadPoolExecutor(self.parallel) as pool:
            objects = list(pool.map(lambda job: self.compile_for(*job), jobs))
        library = self.compiler.library_filename("gi", output_dir=self.build_temp)
        if self.is_stale(library, objects):
            # An archive is rebuilt whole, since its members share names across instruction sets.
            Path(library).unlink(missing_ok=True)
            self.compiler.create_static_lib(objects, "gi", output_dir=self.build_temp)
        return library

    def compile_for(self, source: str, isa: str) -> str:
        folder = os.path.join(self.build_temp, isa)
        (target,) = self.compiler.object_filenames([source], output_dir=folder)
        if self.is_stale(target, [source, *HEADERS]):
            self.compiler.compile(
                [source],
                folder,
                macros=[("GI_ISA", isa)],
                extra_postargs=[
                    *(CPP_FLAGS if source.endswith(".cpp") else KERNEL_FLAGS),
                    *ISA_FLAGS[isa],
                    "-fvisibility=hidden",
                    *SANITIZER_FLAGS,
                ],
            )
        return target

    def is_stale(self, target: str, sources: list[str]) -> bool:
        if self.force or not os.path.exists(target):
            return True
        return max(map(os.path.getmtime, sources)) > os.path.getmtime(target)


extensions = [
    Extension(f"geneimpute._kernels.{path.stem}", [str(path)], **STABLE_ABI)
    for path in sorted(KERNELS.glob("*.pyx"))
]
extensions.append(Extension(SHARED_UTILITY, ["build/_memoryviews.c"], **STABLE_ABI))

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        shared_utility_qualified_name=SHARED_UTILITY,
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "autotestdict": False,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
