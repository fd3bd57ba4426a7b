"""Python programs whose stacks are known: shop.py SCENE [ARGUMENT]

A scene prints "ready" once it is under way. Specs find a line by the comment at its end.
"""
import os
import sys
import threading
import time


def ready(*words):
    os.write(1, " ".join(["ready", *map(str, words)]).encode() + b"\n")


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(20000): pass  # spinning


class Shop:
    def __init__(self, work):
        sorted([0], key=lambda _: self.checkout(work))  # sorting

    def checkout(self, work):
        work()  # working


def busy(seconds="inf"):
    ready()
    Shop(lambda: spin(float(seconds)))  # opening


def doze():
    time.sleep(1000)  # dozing


def größe_λ():
    doze()


def asleep(threads="1"):
    for _ in range(int(threads)):
        threading.Thread(target=größe_λ, daemon=True).start()
    ready()
    Shop(doze)


def timed_sleep(seconds):
    began = time.monotonic()
    time.sleep(seconds)
    return time.monotonic() - began


def long_nap(unit):
    return timed_sleep(3 * unit)


def short_nap(unit):
    return timed_sleep(unit)


def naps(unit, rounds):
    """Begins at SIGUSR1, and prints the share of long_nap as it has measured that."""
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    ready()
    signal.sigwait([signal.SIGUSR1])
    long = short = 0
    for _ in range(int(rounds)):
        long += long_nap(float(unit))
        short += short_nap(float(unit))
    print("share", long / (long + short))


def hog():
    ready(threading.get_native_id())
    while True:
        for _ in range(1000000): pass


def serve():
    while True:
        time.sleep(0.001)  # serving


def gil(interval="0.005"):
    sys.setswitchinterval(float(interval))
    threading.Thread(target=hog, daemon=True).start()
    serve()


def produce(pipe):
    while True:
        time.sleep(0.02)
        os.write(pipe, b"x")  # producing


def consume(pipe):
    while True:
        os.read(pipe, 1)


def pipeline():
    reading, writing = os.pipe()
    threading.Thread(target=produce, args=[writing], daemon=True).start()
    ready()
    consume(reading)


def forks():
    """Forks children that each make a function of their own at the same address, run it and exit."""
    ready()
    while True:
        for name in "left", "rite":
            if os.fork() == 0:
                exec(f"def {name}(): time.sleep(0.002)\n{name}()", {"time": time})
                os._exit(0)
            os.wait()


def generated():
    """Makes and frees functions in turn. Only `sleeps` sleeps."""
    ready()
    while True:
        for name, body in ("sleeps", "time.sleep(0.002)"), ("whirls", "spin(0.002)"):
            scope = {"time": time, "spin": spin}
            exec(f"def {name}(): {body}\n{name}()", scope)
            scope.clear()


def descend(depth):
    return descend(depth - 1) if depth else (ready(), serve())


def deep(depth):
    descend(int(depth))


def lengthy():
    """Sleeps on line 5002 of a function."""
    ready()
    exec("def tall(x):\n" + " x = x + 1\n" * 5000 + " serve()\ntall(0)")


def unqueued_ns():
    with open("/proc/thread-self/schedstat") as times:
        return time.monotonic_ns() - int(times.read().split()[1])


def sums(depth=20):
    """Does a fixed amount of work, and prints how long that took without the waits for a CPU."""
    if depth:
        return sums(depth - 1)
    began, total = unqueued_ns(), 0
    for number in range(20_000_000):
        total += number
    print("took", unqueued_ns() - began)


def coroutines():
    import asyncio

    def numbers():
        yield serve()

    async def handle():
        ready()
        list(numbers())

    async def accept():
        await handle()

    asyncio.run(accept())


globals()[sys.argv[1]](*sys.argv[2:])  # starting
