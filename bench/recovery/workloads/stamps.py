"""Tells the benchmark of each step, in a line: the time, the process, its rank, the world's size and the step."""

import os
import time


class Stamps:
    def __init__(self, folder: str) -> None:
        self._file = os.open(os.path.join(folder, "stamps"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self._who = f"{os.getpid()} {os.environ['RANK']} {os.environ['WORLD_SIZE']}"

    def step(self, number: int) -> None:
        os.write(self._file, f"{time.time_ns()} {self._who} {number}\n".encode())
