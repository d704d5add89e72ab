import subprocess
import sys

# In a process of its own, on pools that are widened whatever the machine's settings.
PROGRAM = """
import threading

import scipy.linalg
from threadpoolctl import ThreadpoolController

from bmigym.core.threads import one_blas_thread

pools = ThreadpoolController().select(user_api="blas")
widen = threading.Thread(target=pools.limit, kwargs={"limits": 3})
widen.start()
widen.join()


@one_blas_thread
def work(entered, leave):
    print(*{pool.num_threads for pool in pools.lib_controllers})
    entered.set()
    leave.wait()


running = []
for _ in range(2):
    entered, leave = threading.Event(), threading.Event()
    running.append((threading.Thread(target=work, args=(entered, leave)), leave))
    running[-1][0].start()
    entered.wait()
for thread, leave in running:  # The first in is the first out.
    leave.set()
    thread.join()
print(*{pool.num_threads for pool in pools.lib_controllers})
"""


def test_overlapping_limits_in_two_threads_put_the_first_setting_back():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=60)
    assert printed.split() == ["1", "1", "3"]
