"""Build the kernels.

Every `csrc/*.c` is compiled once per instruction set into one static library, and every
`geneimpute/_kernels/*.pyx` becomes an extension, built for the baseline and linked to it.
`csrc/text_numbers.cpp`, which calls the C++ standard library, is compiled once, for `text` alone.

GENEIMPUTE_OPENMP=0 builds without threads. GENEIMPUTE_FLAGS goes last on every command of the
compiler and the linker, so it can override the flags here.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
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
STABLE_ABI = ("Py_LIMITED_API", "0x030B0000")

# Never -ffast-math: NaN means missing.
KERNEL_FLAGS = ["-O3", "-g0", "-std=gnu11", "-fno-math-errno", "-ffp-contract=fast", "-Wall"]
CPP_FLAGS = ["-O3", "-g0", "-std=c++17", "-fno-math-errno", "-ffp-contract=off", "-Wall"]
AVX2_FLAGS = ["-mavx2", "-mfma", "-mbmi", "-mpopcnt"]
ISA_FLAGS = {
    "baseline": [],
    "avx2": AVX2_FLAGS,
    "avx512": [*AVX2_FLAGS, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}
# MinGW's GCC spills AVX registers to a stack that it cannot align.
WINDOWS_FLAGS = ["-Wa,-muse-unaligned-vector-move"]
WINDOWS_MATH = "exp exp2 expm1 log log2 log10 log1p pow erf erfc lgamma sin cos tan tanh atan"
LAST_FLAGS = shlex.split(os.environ.get("GENEIMPUTE_FLAGS", ""))

if sys.platform == "darwin":
    # A universal Python would ask for two architectures, but ISA_FLAGS suit only one.
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")

OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"


class BuildKernels(build_ext):
    for_windows = False

    def run(self) -> None:
        super().run()
        if self.for_windows:
            self.copy_runtime()

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            raise PlatformError(
                "geneimpute's kernels use GCC's vector extensions, which MSVC lacks: "
                "build with MinGW-w64, as docs/installing.md describes"
            )
        macros = self.predefined_macros()
        self.for_windows = "_WIN32" in macros
        self.instruction_sets = list(ISA_FLAGS) if "__x86_64__" in macros else ["baseline"]
        self.parallel = self.parallel or min(os.cpu_count() or 1, 8)
        compile_flags, link_flags = self.openmp_flags()
        compile_flags += LAST_FLAGS
        link_flags += LAST_FLAGS
        self.rebuild_if_changed([*self.compiler.compiler_so, *KERNEL_FLAGS, *compile_flags])
        library = self.build_micro_kernels()
        if self.for_windows:
            link_flags.append(self.windows_math_library())
        for extension in self.extensions:
            # Set here, since Cython 3.1 drops the macros of the shared utility's extension.
            extension.define_macros.append(STABLE_ABI)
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
                if self.for_windows:
                    extension.extra_link_args.append("-static-libstdc++")
        super().build_extensions()

    def predefined_macros(self) -> list[str]:
        """They name the machine that the compiler builds for, which need not be this one."""
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.touch()
            (listing,) = self.compiler.compile([str(probe)], folder, extra_postargs=["-E", "-dM"])
            return Path(listing).read_text().split()

    def ask_compiler(self, question: str) -> str:
        return subprocess.check_output([*self.compiler.compiler_so, question], text=True).strip()

    def get_libraries(self, extension: Extension) -> list[str]:
        # The stable ABI is python3.dll, but setuptools gives MinGW the DLL of one version.
        return ["python3"] if self.for_windows else super().get_libraries(extension)

    def windows_math_library(self) -> str:
        """An import library for Windows' own exp, log and their kin.

        MinGW's use the x87, whose precision differs between the first thread and the others, so
        results would vary with the thread count.
        """
        names = [name + suffix for name in WINDOWS_MATH.split() for suffix in ("", "f")]
        listing, library = Path(self.build_temp, "math.def"), Path(self.build_temp, "math.a")
        listing.write_text("\n".join(["LIBRARY ucrtbase.dll", "EXPORTS", *names, ""]))
        dlltool = self.ask_compiler("-print-prog-name=dlltool")
        subprocess.check_call([dlltool, "-d", listing, "-l", library])
        return str(library)

    def copy_runtime(self) -> None:
        """Put MinGW's DLLs, such as OpenMP's, beside the modules: Python does not search PATH."""
        objdump = self.ask_compiler("-print-prog-name=objdump")
        compiler = Path(shutil.which(self.compiler.compiler_so[0]))
        binaries = [Path(self.get_ext_fullpath(extension.name)) for extension in self.extensions]
        folder, copied = binaries[0].parent, set()
        while binaries:
            imports = subprocess.check_output([objdump, "-p", binaries.pop()]).decode("latin-1")
            for name in set(re.findall(r"DLL Name: (lib(?!python)\S+)", imports)) - copied:
                source = compiler.with_name(name)
                if not source.exists():
                    source = Path(self.ask_compiler(f"-print-file-name={name}"))
                binaries.append(shutil.copyfile(source, folder / name))
                copied.add(name)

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
        apple = ["-Xpreprocessor", "-fopenmp"]
        candidates = [(["-fopenmp"], ["-fopenmp"]), (apple, ["-lomp"])]
        if sys.platform == "darwin" and shutil.which("brew"):
            # Homebrew keeps libomp out of the compiler's paths.
            keg = subprocess.getoutput("brew --prefix libomp 2>/dev/null")
            candidates.append(([*apple, f"-I{keg}/include"], [f"-L{keg}/lib", "-lomp"]))
        # setuptools gives these to the linker of extensions, but not to that of programs.
        user_flags = shlex.split(os.environ.get("LDFLAGS", ""))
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
                        objects, "probe", folder, extra_postargs=[*user_flags, *link_flags]
                    )
                except (CompileError, LinkError):
                    continue
                return compile_flags, link_flags
        print("geneimpute: building without OpenMP; kernels will use one thread", file=sys.stderr)
        return [], []

    def build_micro_kernels(self) -> str:
        sources = sorted(Path("csrc").glob("*.c"))
        jobs = [(str(source), isa) for source in sources for isa in self.instruction_sets]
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
                    *(WINDOWS_FLAGS if self.for_windows else []),
                    *LAST_FLAGS,
                ],
            )
        return target

    def is_stale(self, target: str, sources: list[str]) -> bool:
        if self.force or not os.path.exists(target):
            return True
        return max(map(os.path.getmtime, sources)) > os.path.getmtime(target)


extensions = [
    Extension(f"geneimpute._kernels.{path.stem}", [str(path)], py_limited_api=True)
    for path in sorted(KERNELS.glob("*.pyx"))
]
extensions.append(Extension(SHARED_UTILITY, ["build/_memoryviews.c"], py_limited_api=True))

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
