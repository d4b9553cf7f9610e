"""A user's instance compiled, and its twin in the interpreter, side by side on the same random numbers.

`compilation.user_code.rehearsal` says when two outcomes agree. Here the attributes must agree too,
after each call.
"""

from __future__ import annotations

import copy
import functools
import time
from typing import Any

import numpy as np

from fastrl.compilation.user_code.instances import Instance
from fastrl.compilation.user_code.interpreting import Interpreter, NudgingInterpreter
from fastrl.compilation.user_code.rehearsal import (
    MOST_SECONDS,
    Inconclusive,
    Outcome,
    outcome_of,
    require_agreement,
    shown,
)
from fastrl.experiments.python_stream import PythonStream, kernels_loaded, new_stream


class Rehearsal:
    """One run of an instance. Pass its `rng` to the methods that take one."""

    def __init__(self, instance: Instance) -> None:
        self.rng = new_stream()
        self._instance = instance
        self._record = instance.new_record()
        self._twin = instance.interpreted(Interpreter(), copy.deepcopy(instance.fields))
        self._seconds = 0.0

    def call(self, method: str, *arguments: Any) -> Any:
        """The compiled method's result, once it and the attributes that it leaves are those of Python.

        Raises `Inconclusive` if the comparison can go no further.
        """
        if not self._instance.code.runs_in_python or self._seconds > MOST_SECONDS:
            raise Inconclusive
        started = time.thread_time()
        loaded = kernels_loaded()
        result = self._compare(method, arguments)
        if kernels_loaded() == loaded:  # or else the time went on compiling
            self._seconds += time.thread_time() - started
        return result

    def _compare(self, method: str, arguments: tuple[Any, ...]) -> Any:
        fields_before = copy.deepcopy(vars(self._twin))
        stream_before = copy.deepcopy(self.rng)

        def call_on(twin: Any) -> Outcome:
            given = [PythonStream(stream_before) if item is self.rng else item for item in arguments]
            return outcome_of(getattr(twin, method), *given)

        def nudged_twin(interpreter: NudgingInterpreter) -> Any:
            fields = {name: interpreter.nudged(value) for name, value in copy.deepcopy(fields_before).items()}
            return self._instance.interpreted(interpreter, fields)

        def nudged_result(interpreter: NudgingInterpreter) -> Outcome:
            return call_on(nudged_twin(interpreter))

        def nudged_attribute(name: str, interpreter: NudgingInterpreter) -> Outcome:
            twin = nudged_twin(interpreter)
            error = call_on(twin).error
            return Outcome(getattr(twin, name), error)

        python = call_on(self._twin)
        compiled = outcome_of(self._instance.compiled().methods[method], self._record[0], *arguments)
        call = self._call_text(method, arguments)
        require_agreement(call, compiled, python, nudged_result)

        for name in self._instance.fields:
            compiled_value = self._record[name][0]
            python_value = getattr(self._twin, name)
            if not np.array_equal(compiled_value, python_value):
                repeat = functools.partial(nudged_attribute, name)
                require_agreement(f"after {call}, self.{name}", Outcome(compiled_value), Outcome(python_value), repeat)
                self._align(name, compiled_value)
        return compiled.result

    def _call_text(self, method: str, arguments: tuple[Any, ...]) -> str:
        texts = ["rng" if item is self.rng else shown(item) for item in arguments]
        return f"{self._instance.name}.{method}({', '.join(texts)})"

    def _align(self, name: str, compiled_value: Any) -> None:
        """Drop a difference in rounding before it can grow. Arrays stay the same objects, with their aliases."""
        value = getattr(self._twin, name)
        if isinstance(value, float):
            setattr(self._twin, name, type(value)(compiled_value))
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            value[...] = compiled_value
