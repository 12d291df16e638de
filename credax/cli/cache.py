"""JAX's persistent compilation cache, so that only the first command pays for compiling."""

import os
import sys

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
    settings = {"compilation_cache_dir": str(folder), "persistent_cache_min_compile_time_secs": 0.1}
    for name, value in settings.items():
        # JAX reads its environment once, on import, and `credax --help` should not import it.
        if "jax" in sys.modules:
            sys.modules["jax"].config.update(f"jax_{name}", value)
        else:
            os.environ[f"JAX_{name.upper()}"] = str(value)
