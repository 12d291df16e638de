"""Accuracy, time and memory of the solver, beside Ipopt and SCIP on the same generated networks.

With no part named, `compare`, `hard` and `scale` run. credax uses JAX's default device.
"""

import argparse
import os
from pathlib import Path


def _sizes(text: str) -> range:
    least, _, most = text.partition("-")
    if int(least) < 4:
        raise argparse.ArgumentTypeError("a generated network has at least 4 atoms")
    return range(int(least), int(most or least) + 1)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.solver",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument(
        "part", nargs="?", choices=["compare", "hard", "scale", "cold", "cases", "claims", "run"]
    )
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        help="for `cases`, JSON Lines with answers; for `claims` and `run`, pools",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the networks and the directions")
    add = parser.add_argument_group("compare").add_argument
    add("--sizes", nargs="+", type=_sizes, default=["5-8", "9-12", "5-12", "10"], help="atoms")
    add("--batches", nargs="+", type=int, default=[16, 256], help="networks in one call")
    add("--tables", type=int, default=256, help="most networks for Ipopt on tables")
    add("--joint", type=int, default=28, help="most networks for Ipopt on the joint")
    add("--scip", type=int, default=7, help="most networks for SCIP")
    add("--proof", type=float, default=0.3, help="seconds a network to check the best values")
    add = parser.add_argument_group("hard").add_argument
    add(
        "--count",
        type=int,
        default=4,
        help="networks of each large kind; wide ones get 100 times as many",
    )
    add = parser.add_argument_group("claims").add_argument
    add("--questions", type=int, default=200, help="of each pool, evenly spaced")
    add = parser.add_argument_group("scale").add_argument
    add("--atoms", nargs="*", type=int, default=[100, 300, 1000], help="of one network")
    add("--networks", nargs="*", type=int, default=[1000, 3000, 10000], help="in one call")
    add = parser.add_argument_group("cases").add_argument
    add("--time-limit", type=float, help="of outer bounds, if not credax's own; 0 skips them")
    add("--blind", action="store_true", help="hide the inner bounds from the outer ones")
    add("--gradients", type=int, default=60, help="cases of each file to differentiate")
    add = parser.add_argument_group("run").add_argument
    add("--beside", type=Path, help="another checkout of credax, to be timed on the same input")
    add("--short", type=int, default=20_000, help="made-up questions with five short replies")
    args = parser.parse_args()
    if args.part != "run" and bool(args.files) != (args.part in ("cases", "claims")):
        parser.error("`cases` and `claims` need files, and only they and `run` take any")
    args.sizes = [_sizes(size) if isinstance(size, str) else size for size in args.sizes]
    return args


def main() -> None:
    args = _arguments()
    # Measuring processes share the accelerator with this one, and report what they really use.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Idle BLAS threads spin, which would be charged to the peers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import jax

    from benchmarks.solver import cases, claims, hard, speed, whole_run
    from credax.solver.job import TIME_LIMIT

    cached = ", compiling through a cache" if jax.config.jax_compilation_cache_dir else ""
    device = jax.local_devices()[0].device_kind
    print(f"JAX {jax.__version__} on {device}, {os.cpu_count()} CPU cores{cached}", flush=True)
    if args.part in (None, "compare"):
        peers = {
            "Ipopt on tables": args.tables,
            "Ipopt on the joint": args.joint,
            "SCIP": args.scip,
        }
        speed.compare(args.sizes, args.batches, peers, args.proof, args.seed)
    if args.part in (None, "hard"):
        hard.report(args.count, args.seed)
    if args.part == "cold":
        speed.cold()
    if args.part == "run":
        whole_run.report(args.files, args.short, args.beside, args.seed)
    if args.part == "claims":
        claims.report(args.files, args.questions)
    if args.part in (None, "scale"):
        speed.scale(args.atoms, args.networks, args.seed)
    if args.part == "cases":
        limit = TIME_LIMIT if args.time_limit is None else args.time_limit
        cases.score(args.files, limit, args.blind, args.gradients, args.seed)


if __name__ == "__main__":
    main()
