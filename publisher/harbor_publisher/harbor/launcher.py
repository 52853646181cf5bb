"""Run Harbor's command line, and stop it when stdin closes, as it does if the caller dies.

python -P launcher.py IMPORT_PATH ARGUMENT...
"""

import os
import signal
import sys
import threading
import time

GRACE_SECONDS = 30
"""For Harbor to take its containers down."""


def stop_at_end_of(descriptor: int) -> None:
    os.read(descriptor, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
    threading.Thread(target=stop_at_end_of, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.path.append(sys.argv.pop(1))
    from harbor.cli.main import app

    app(prog_name="harbor")


if __name__ == "__main__":
    main()
