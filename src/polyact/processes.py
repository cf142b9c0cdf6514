"""Worker processes that a user's script need not know of.

Unlike multiprocessing's, joblib's workers neither fork this process, with its threads and devices, nor run the main
script again, which would need a __main__ guard.
"""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import cache

from polyact import terminal
from polyact.errors import PolyactError

MOST_WORKERS = 16


@cache
def cores() -> int:
    from joblib import cpu_count  # it knows a container's quota

    return min(cpu_count(), MOST_WORKERS)


def in_processes[Result](
    function: Callable[..., Result], calls: Iterable[tuple], workers: int, *, batch_size: int | str = "auto"
) -> Iterator[Result]:
    """The result of each call, as it arrives. One worker is this process itself."""
    from joblib import Parallel, delayed

    pool = Parallel(
        workers,
        "loky",
        "generator_unordered",
        batch_size=batch_size,
        max_nbytes=None,
        idle_worker_timeout=2,
        initializer=_serve,
        initargs=(os.getpid(),),
    )
    results = pool(delayed(function)(*arguments) for arguments in calls)
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it outside the filter below)
            yield result
    except BrokenExecutor as error:
        raise PolyactError(
            "A worker process was killed, perhaps for want of memory. Run the same command to continue."
        ) from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # of the calls that an interruption leaves unfinished
            results.close()


def _serve(parent: int) -> None:
    """Leave the terminal and Ctrl-C to the parent, and end with it: an orphan would work on, holding its locks."""
    terminal.console.quiet = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        import psutil

        # POSIX gives an orphan a new parent. Windows goes on naming the dead one.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while os.getppid() == parent and process.is_running():
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
