"""Ways of reading files that raise no audit event in the call, and so can only be named."""

from collections.abc import Callable, Iterator, Mapping

# Libraries, and functions of `os` and `asyncio`, that open files outside Python.
OUTSIDE_PYTHON = frozenset(
    """subprocess system popen create_subprocess_exec create_subprocess_shell sqlite3 duckdb polars pyarrow h5py
    faiss chromadb lancedb cv2 fitz pymupdf""".split()  # noqa: SIM905
)
_TESTS = ("exists", "is_file", "isfile", "is_dir", "isdir")
_POOLS = ("Thread", "ThreadPoolExecutor", "ThreadPool", "run_in_executor", "Process", "ProcessPoolExecutor", "Pool")
_READERS = ("open", "read_text", "read_bytes", "read_csv", "read_json", "get_template")


def gaps(mentions: Mapping[str, str], libraries: set[str], ignored: Callable[[str], bool]) -> Iterator[str]:
    """A sentence for each such way. `mentions` has each name in the code, with a function that uses it."""

    def sentence(name: str, problem: str) -> Iterator[str]:
        if not ignored(name):
            yield f"{problem} Cover any that matter with watch= or version=, and name {name} in ignore=."

    for name in sorted(libraries & OUTSIDE_PYTHON):
        yield from sentence(name, f"Files that are read through {name} are not seen.")
    for name in filter(mentions.__contains__, _TESTS):
        yield from sentence(name, f"{mentions[name]} looks for files with {name}(), so a new one is not seen.")
    for name in filter(mentions.__contains__, _POOLS if mentions.keys() & _READERS else ()):
        yield from sentence(name, f"{mentions[name]} hands out work with {name}(), where reading files is not seen.")
