"""JAX's persistent compilation cache, so that only the first command pays for compiling."""

import os

from platformdirs import user_cache_path


def use_compilation_cache() -> None:
    """Keep compiled programs in the user's own cache folder, unless JAX is already told where.

    Cached programs are run as machine code, so a folder that others can write to is not used.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    try:
        folder = user_cache_path("credax", appauthor=False) / "jax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return
    if not os.access(folder, os.W_OK):
        return
    # JAX reads these when it is imported, which no command has done yet.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
