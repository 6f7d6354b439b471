"""Puts frames back together into messages."""

import asyncio
from dataclasses import dataclass

import numpy as np

from netcdc.buffers import Bytes
from netcdc.protocol.frames import Frame


@dataclass(slots=True)
class _Message:
    done: asyncio.Future[Bytes | None]
    data: Bytes | None = None
    filled: int = 0
    awaited: bool = False


class Inbox:
    """Frames may come in any order, and before their message is expected, but only once."""

    def __init__(self) -> None:
        self._messages: dict[tuple[int, int, int], _Message] = {}
        self._lost: set[int] = set()

    def add(self, sender: int, frame: Frame) -> None:
        if sender in self._lost:
            return
        message = self._message(key := (sender, frame.channel, frame.tag))
        if message.data is None:
            message.data = np.empty(frame.total, np.uint8)
        message.data.data[frame.offset : frame.offset + len(frame.payload)] = frame.payload
        message.filled += len(frame.payload)
        if message.filled == frame.total:
            self._finish(key, message.data)

    def expect(self, sender: int, channel: int, tag: int) -> asyncio.Future[Bytes | None]:
        """The message, or None if its sender is lost before it is whole."""
        message = self._message(key := (sender, channel, tag))
        message.awaited = True
        if message.done.done() or sender in self._lost:
            self._finish(key, None)
        return message.done

    def give_up(self, sender: int) -> None:
        self._lost.add(sender)
        for key in [key for key in self._messages if key[0] == sender]:
            self._finish(key, None)

    def _message(self, key: tuple[int, int, int]) -> _Message:
        if key not in self._messages:
            self._messages[key] = _Message(asyncio.get_running_loop().create_future())
        return self._messages[key]

    def _finish(self, key: tuple[int, int, int], data: Bytes | None) -> None:
        message = self._messages[key]
        if not message.done.done():
            message.done.set_result(data)
        if message.awaited:
            del self._messages[key]
