"""Reading a dict that ``np.save`` pickled, without unpickling it.

The pickle's instructions are followed with plain data in place of objects, so nothing that the file names is
ever imported or called. Arrays are views of the file, which makes opening a large one instant.

A `pickle.Unpickler` with an allow-list would run no code either. But it reserves as much memory as a file claims
to need, which ten bytes can make gigabytes, and it copies all the betas just to learn their shape.
"""

import mmap
import pickletools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from actdecode.data import InputError
from actdecode.data.loading import reading

OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
LITERALS = ("BININT", "LONG", "BINFLOAT", "BINUNICODE", "SHORT_BIN")


@dataclass
class Call:
    """What the pickle would have called, with its arguments and the state that it would have set."""

    name: str
    arguments: tuple[Any, ...]
    state: Any = None


def read_pickled(path: Path, *keys: str) -> list[Any]:
    """Return some entries of the dict in a ``.npy`` file, which must be numbers, as arrays or lists of them."""
    with reading(path, "a dict of arrays"), path.open("rb") as file:
        major, _ = np.lib.format.read_magic(file)
        file.seek(int.from_bytes(file.read(2 if major == 1 else 4), "little"), 1)
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        data.seek(file.tell())
        match _follow(data):
            case Call("_reconstruct", state=(*_, [dict() as entries])) if entries.keys() >= set(keys):
                return [_numbers(entries[key]) for key in keys]
        raise InputError(f"{path} does not hold a dict with {' and '.join(map(repr, keys))}.")


def _follow(data: mmap.mmap) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def pop(count: int) -> list[Any]:
        return [stack.pop() for _ in range(count)][::-1]

    while (opcode := OPCODES.get(data.read(1))) is not None:
        if (name := opcode.name) in ("BINBYTES", "BINBYTES8", "BYTEARRAY8"):
            size = int.from_bytes(data.read(4 if name == "BINBYTES" else 8), "little")
            stack.append(memoryview(data)[data.tell() : data.tell() + size])
            data.seek(size, 1)
            continue
        argument: Any = opcode.arg.reader(data) if opcode.arg else None  # type: ignore[arg-type]
        if name in ("TUPLE", "APPENDS", "SETITEMS"):
            items = pop(len(stack) - marks.pop())
        else:
            items = pop({"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}.get(name, 0))
        match name:
            case "STOP":
                return stack.pop()
            case "PROTO" | "FRAME":
                pass
            case "MARK":
                marks.append(len(stack))
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "EMPTY_LIST" | "EMPTY_DICT":
                stack.append([] if name == "EMPTY_LIST" else {})
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(items))
            case "APPEND" | "APPENDS":
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            case "GLOBAL":
                stack.append(argument.split()[-1])
            case "STACK_GLOBAL":
                stack.append(pop(2)[-1])
            case "REDUCE" | "NEWOBJ":
                stack.append(Call(*pop(2)))
            case "BUILD":
                stack[-2].state = stack[-1]
                stack.pop()
            case _ if name in CONSTANTS or name.startswith(LITERALS):
                stack.append(CONSTANTS.get(name, argument))
            case _:
                raise ValueError(f"it uses the pickle instruction {name}, which plain data does not need")
    raise ValueError("its pickle breaks off")


def _numbers(value: Any) -> Any:
    match value:
        case Call("_reconstruct", state=(_, shape, dtype, fortran, raw)):
            return np.frombuffer(raw, _dtype(dtype)).reshape(shape, order="F" if fortran else "C")
        case Call("_frombuffer", (raw, dtype, shape, "C" | "F" as order)):
            return np.frombuffer(raw, _dtype(dtype)).reshape(shape, order=order)
        case Call("scalar", (dtype, raw)):
            return np.frombuffer(raw, _dtype(dtype)).reshape(())
        case int() | float():
            return np.array(value)
        case list() | tuple() if not any(isinstance(item, list | tuple) for item in value):
            items = [_numbers(item) for item in value]
            return (
                items if any(item.size > 1 for item in items) else np.array([item.item() for item in items])
            )
    raise ValueError("an entry that must hold numbers holds something else")


def _dtype(value: Any) -> np.dtype:
    match value:
        case Call("dtype", (str() as code, *_), (_, str() as order, *_)) if code[0] in "biuf":
            return np.dtype(order + code)
    raise ValueError("an array that must hold numbers holds something else")
