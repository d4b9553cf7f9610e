"""Every use of numba that its public interface does not cover.

A release of numba may change any of this, so nothing here is looked up until it is needed, and a
loss costs only what rests on it:

    compiler options          kernels are a little slower
    quicker compiling         first calls take longer
    the disk cache            kernels are compiled in every process
    methods of NamedTuples    bandits, learners and function models raise `UnsupportedNumba`
    users' code               users' functions and classes raise `UnsupportedNumba`
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import pickle
import pkgutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FunctionType, MappingProxyType
from typing import Any, NamedTuple, Protocol

import numba
from numba.extending import intrinsic, is_jitted, lower_builtin, overload

from fastrl.core.errors import ModelError


class UnsupportedNumba(ModelError):
    """The installed numba lacks something that a feature needs."""


def _internal(name: str) -> Any:
    """What lies at this dotted name below `numba`."""
    return pkgutil.resolve_name(f"numba.{name}")


@contextlib.contextmanager
def _needed_for(feature: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, KeyError, TypeError) as error:
        raise UnsupportedNumba(
            f"fastrl cannot compile {feature} with numba {numba.__version__}, whose internals have changed "
            f"({error}); upgrade fastrl, or install an older numba"
        ) from error


_METHODS = "bandits, learners or function models"
_USER_CODE = "your own functions and classes"


# Compiler options


def _known_options(**options: bool) -> dict[str, bool]:
    try:
        known = _internal("core.cpu:CPUTargetOptions")
    except (ImportError, AttributeError):
        return {}
    return {name: value for name, value in options.items() if hasattr(known, name)}


def lean_options(is_called_from_python: bool) -> dict[str, bool]:
    """For code that never allocates: no reference counting, and no wrapper that nothing calls."""
    return _known_options(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=not is_called_from_python)


def allocating_options() -> dict[str, bool]:
    """For code that may make arrays. It would otherwise inherit the options of its caller."""
    return _known_options(_nrt=True)


# Quicker compiling


def wrap_compiling(dispatcher: Any, around: Callable[[], contextlib.AbstractContextManager[object]]) -> None:
    """Have a dispatcher compile inside `around()`, and with less waste. Loading from the cache is not compiling."""
    with contextlib.suppress(AttributeError):
        compiler = dispatcher._compiler
        compile_plainly = compiler.compile

        def compile_quickly(*arguments: Any) -> Any:
            with around(), contextlib.ExitStack() as stack:
                with contextlib.suppress(ImportError, AttributeError):
                    stack.enter_context(_lean_libraries(dispatcher.targetctx))
                return compile_plainly(*arguments)

        compiler.compile = compile_quickly


def ignore_literals(dispatcher: Any) -> Any:
    """Compile a function once for whole numbers, and not again for each constant that it is called with."""
    with contextlib.suppress(AttributeError):
        find_template = dispatcher.get_call_template
        dispatcher.get_call_template = lambda arguments, keywords: find_template(
            tuple(map(numba.types.unliteral, arguments)), keywords
        )
    return dispatcher


@contextlib.contextmanager
def _lean_libraries(context: Any) -> Iterator[None]:
    """numba holds its compiler lock here, so no other code is compiled meanwhile."""
    context.refresh()  # its runtime is compiled as usual
    codegen = context.codegen()
    usual = codegen._library_class
    codegen._library_class = _lean_library_class()
    try:
        yield
    finally:
        codegen._library_class = usual


@functools.cache
def _lean_library_class() -> type:
    """numba optimises every function three times and makes machine code of it, even one that is only ever inlined.

    With this class such a function stays as it was written, and each kernel is optimised once, as a whole.
    """
    from llvmlite import __version__, binding

    # Before 0.48, llvmlite attaches a function's attribute to its result, which LLVM refuses.
    can_mark = tuple(map(int, __version__.split(".")[:2])) >= (0, 48)
    base = _internal("core.codegen:JITCodeLibrary")
    for method in "_optimize_functions", "_optimize_final_module", "_finalize_final_module":
        getattr(base, method)  # or the overrides would silently do nothing
    make_passes = _internal("core.codegen:CPUCodegen")._module_pass_manager

    class LeanLibrary(base):  # type: ignore[misc, valid-type]
        is_callable = False  # from Python or from C, through a wrapper
        is_from_source = False  # a callee may also come from the disk cache, as machine code

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout
            self.is_from_source = True
            if module.name in ("wrapper", "cfunc_wrapper"):
                self.is_callable = True
                for function in module.functions:  # a wrapper only unpacks arguments, at great length
                    if can_mark and not function.is_declaration:
                        function.add_function_attribute("noinline")
                        function.add_function_attribute("optnone")

        def _optimize_final_module(self) -> None:
            if not self.is_callable:
                return
            if any(function.name == "NRT_incref" for function in self._final_module.functions):
                super()._optimize_final_module()  # which also prunes the counting of references
                return
            passes, builder = make_passes(self._codegen)
            passes.run(self._final_module, builder)

        def _finalize_final_module(self) -> None:
            if self.is_callable or not self.is_from_source:
                super()._finalize_final_module()
                return
            self._finalize_dynamic_globals()
            # numba will write the address of each function's environment into a global.
            names = [variable.name for variable in self._final_module.global_variables if "NumbaEnv" in variable.name]
            stub = binding.parse_assembly("".join(f'@"{name}" = common global ptr null\n' for name in names))
            stub.triple = self._final_module.triple
            stub.data_layout = self._codegen._data_layout
            self._codegen._engine.add_module(stub)
            self._finalized = True

    return LeanLibrary


# The disk cache


class CodeStore(Protocol):
    """Where a kernel's machine code is kept, by the types of its arguments and by the processor."""

    def load(self, folder: Path, signature: tuple[Any, ...], machine: object) -> bytes | None: ...

    def save(self, folder: Path, signature: tuple[Any, ...], machine: object, code: bytes) -> None: ...


def attach_cache(dispatcher: Any, store: CodeStore) -> None:
    """Have a dispatcher look in `store` before it compiles, and save there afterwards."""
    with contextlib.suppress(Exception):
        dispatcher._cache = _Cache(dispatcher.py_func, store, dispatcher._cache)


class _Cache:
    """A store, as a dispatcher sees it. Any fault is a miss, since compiling is always right."""

    def __init__(self, function: FunctionType, store: CodeStore, no_cache: Any) -> None:
        self._function = function
        self._store = store
        self._no_cache = no_cache

    def __getattr__(self, name: str) -> Any:
        """numba's own stand-in for a cache answers whatever else the dispatcher asks."""
        return getattr(self._no_cache, name)

    def load_overload(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            signature, context = arguments
            code = self._store.load(_cache_folder(self._function), signature, context.codegen().magic_tuple())
            if code is None:
                return None
            # In place of `context.refresh()`, which imports the whole compiler and SciPy with it.
            # That takes longer than a small solve.
            _internal("core.runtime:rtsys").initialize(context)
            return _internal("core.compiler:CompileResult")._rebuild(context, *pickle.loads(code))
        except Exception:
            return None

    def save_overload(self, *arguments: Any, **keywords: Any) -> None:
        holds_addresses = False
        with contextlib.suppress(Exception):
            signature, result = arguments
            holds_addresses = result.library.has_dynamic_globals
            if not holds_addresses:
                code = _internal("core.serialize:dumps")(result._reduce())
                self._store.save(_cache_folder(self._function), signature, result.codegen.magic_tuple(), code)
        if holds_addresses:
            cause = f"{self._function.__qualname__} cannot be cached: it uses a pointer or a large global array"
            warnings.warn(cause, vars(numba)["NumbaWarning"], stacklevel=1)


_cache_folders: dict[str, Path] = {}  # by source file


def _cache_folder(function: FunctionType) -> Path:
    """`NUMBA_CACHE_DIR`, `__pycache__` or the user's own, as numba chooses. Raises if none is writable."""
    file = function.__code__.co_filename
    if file not in _cache_folders:
        _cache_folders[file] = Path(_internal("core.caching:FunctionCache")(function).cache_path)
    return _cache_folders[file]


def has_cache_folder(function: FunctionType) -> bool:
    try:
        _cache_folder(function)
    except Exception:  # as in `_Cache`, any fault means that nothing is kept
        return False
    return True


# Methods of NamedTuples and records


class Target(NamedTuple):
    """A compiler's means of extension."""

    templates: Any  # its module of typing templates, or None for numba's own
    overload: Callable[..., Any]
    options: dict[str, str]


CPU = Target(None, overload, {"target": "cpu"})


@_needed_for(_METHODS)
def register_method(kind: type, name: str, find: Callable[[Any], Any], target: Target = CPU) -> None:
    """Give the method `name` to each numba type of this kind for which `find` returns a dispatcher.

    Plain `overload_method` would claim the name on all of them, and hide their fields of that name.
    """
    if target is CPU:
        _register_direct_method(kind, name, find)
        return

    def select(self: Any, *arguments: Any) -> Any:
        method = find(self)
        return lambda self, *arguments: method(self, *arguments)

    templates = target.templates
    template = templates.make_overload_method_template(kind, name, select, inline="never", **target.options)
    resolve = template._resolve
    # Every attribute of every NamedTuple will pass through here, so a misfit must fail now.
    inspect.signature(resolve).bind("self", "owner", "wanted")

    def resolve_if_found(self: Any, owner: Any, wanted: str) -> Any:
        if wanted == name and find(owner):
            return resolve(self, owner, wanted)
        return None

    template._resolve = resolve_if_found
    templates.infer_getattr(template)
    target.overload(select, jit_options={"forceinline": True}, strict=False, **target.options)(select)


def _register_direct_method(kind: type, name: str, find: Callable[[Any], Any]) -> None:
    """A call goes straight to the dispatcher. An overload would compile one more function for each."""
    _finders_for(kind)[name] = find

    @lower_builtin((kind, name), kind, numba.types.VarArg(numba.types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        method = numba.typeof(find(signature.args[0]))
        function = context.get_function(method, method.get_call_type(context.typing_context, signature.args, {}))
        context.add_linking_libs(getattr(function, "libs", ()))
        return function(builder, arguments)


@functools.cache
def _finders_for(kind: type) -> dict[str, Callable[[Any], Any]]:
    """By name. Whatever is put in it becomes a method of this kind of type."""
    templates = _internal("core.typing.templates:")
    finders: dict[str, Callable[[Any], Any]] = {}

    @functools.cache
    def call_template(name: str) -> type:
        class Call(templates.AbstractTemplate):  # type: ignore[misc, name-defined]
            key = kind, name

            def generic(self, arguments: Any, keywords: Any) -> Any:
                method = numba.typeof(finders[name](self.this))
                return method.get_call_type(self.context, (self.this, *arguments), keywords).as_method()

        return Call

    class Methods(templates.AttributeTemplate):  # type: ignore[misc, name-defined]
        key = kind
        metadata = MappingProxyType({"target": "cpu"})  # which puts it before numba's own

        def generic_resolve(self, owner: Any, name: str) -> Any:
            if name in finders and finders[name](owner):
                return numba.types.BoundFunction(call_template(name), owner)
            return None

    templates.infer_getattr(Methods)
    return finders


# Users' code: what they have already given to numba


class Precompiled(NamedTuple):
    """A function under one of numba's decorators."""

    function: Any  # the plain one
    signatures: Sequence[Any]  # those that the user declared, if any


@_needed_for(_USER_CODE)
def precompiled(value: Any) -> Precompiled | None:
    """What is inside an `@njit`, `@vectorize` or `@cfunc` function. None for anything else."""
    if is_numba_ufunc(value):
        declared = value._dispatcher.overloads.values() if value._frozen else ()
        return Precompiled(value._dispatcher.py_func, [result.signature for result in declared])
    if is_jitted(value):
        return Precompiled(value.py_func, [] if value._can_compile else value.nopython_signatures)
    if isinstance(value, _internal("core.ccallback:CFunc")):
        return Precompiled(value._pyfunc, [value._sig])
    return None


@contextlib.contextmanager
def standing_in(dispatcher: Any, function: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile, a call of the dispatcher from Python goes to `function`, under whatever name it is made."""
    kind = type(dispatcher)
    dispatcher.__class__ = type(kind.__name__, (kind,), {"__call__": staticmethod(function)})
    try:
        yield
    finally:
        dispatcher.__class__ = kind


@_needed_for(_USER_CODE)
def is_numba_ufunc(value: Any) -> bool:
    return isinstance(value, _internal("np.ufunc.dufunc:DUFunc"))


@_needed_for(_USER_CODE)
def is_intrinsic(value: Any) -> bool:
    return isinstance(value, _internal("core.extending:_Intrinsic"))


def is_jitclass(kind: type) -> bool:
    return hasattr(kind, "class_type")


@_needed_for(_USER_CODE)
def is_overloaded(function: FunctionType) -> bool:
    """Whether `numba.extending.overload` has been given code to stand for it."""
    registry = _internal("core.typing.templates:builtin_registry")
    return any(known is function for known, _ in registry.globals)


@_needed_for(_USER_CODE)
def divides_as_numpy(value: Any) -> bool:
    """Whether it was compiled with `error_model="numpy"`, so that x / 0 is infinite or NaN."""
    return is_jitted(value) and value.targetoptions.get("error_model") == "numpy"


# Users' code: types and constants


def result_type(dispatcher: Any, argument_types: tuple[Any, ...]) -> Any:
    """Compile for these types, with any further parameters left at their defaults."""
    with _needed_for(_USER_CODE):
        get_call_type = numba.typeof(dispatcher).get_call_type
        typing_context = dispatcher.typingctx
    return get_call_type(typing_context, argument_types, {}).return_type


@functools.cache
@_needed_for(_USER_CODE)
def allow_opaque_constants(kind: type) -> None:
    """Let values of this numba type be global constants. All their content is in the type."""
    register = _internal("core.imputils:lower_constant")(kind)
    register(lambda context, builder, instance_type, value: context.get_dummy_value())


@functools.cache
@_needed_for(_USER_CODE)
def extend_record_attributes(find_type: Callable[[Any, str, Callable[[Any], Any]], Any]) -> None:
    """Ask `find_type(record type, name, type_of_constant)` about each attribute of a record.

    Where it answers None, numba looks among the record's fields.
    """
    templates = _internal("core.typing.templates:")

    def generic_resolve(self: Any, kind: Any, name: str) -> Any:
        return find_type(kind, name, self.context.resolve_value_type)

    # It must come before numba's own. For reading, naming the target sees to that, and for assigning, its place.
    members = {"key": numba.types.Record, "metadata": {"target": "cpu"}, "generic_resolve": generic_resolve}
    template = type("RecordAttributes", (templates.AttributeTemplate,), members)
    context = _internal("core.registry:cpu_target").typing_context
    context.refresh()
    context._attributes[numba.types.Record].insert(0, template(context))


# Users' code: records that hold arrays, and calls through an address

_OWNER = 0  # the place in an array's header of what counts the references to its memory


def array_header(array: Any) -> list[int]:
    """The words by which compiled code knows an array that it does not own."""
    return [0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides]


@_needed_for(_USER_CODE)
def size_of(kind: Any) -> int:
    """The bytes of a value of this type."""
    context = _internal("core.registry:cpu_target").target_context
    return int(context.get_abi_sizeof(context.get_value_type(kind)))


def machine_address(dispatcher: Any, argument_types: tuple[Any, ...]) -> int:
    """Compile a function for `call_compiled`."""
    dispatcher.compile(argument_types)
    with _needed_for(_USER_CODE):
        result = dispatcher.overloads[argument_types]
        return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def _call_compiled(typing_context: Any, address: Any, words: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(numba.intp, words.types)
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        values = [builder.extract_value(arguments[1], place) for place in range(len(words))]
        status, result = convention.call_function(builder, function, numba.intp, words.types, values)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return numba.intp(address, words), generate


# call_compiled(address, words) calls a function whose arguments are each a word, and passes on what it raises.
call_compiled: Any = intrinsic(_call_compiled)


# Users' code: adding checks as statements are lowered to machine code


class Origin(NamedTuple):
    """How a variable was made: as `owner.attribute`, or as `owner[index]`."""

    owner: Any
    attribute: str = ""
    index: Any = None  # a variable, or None where it is not one


class Lowering:
    """The machine code of one function, while it is being written.

    A *variable* is a name in the user's function, and a *value* is an operand of the machine code.
    """

    def __init__(self, lower: Any) -> None:
        self._lower = lower
        self._context = lower.context
        self._builder = lower.builder

    @property
    def place(self) -> tuple[str, int]:
        """The file and the line of the present statement."""
        return self._lower.loc.filename, self._lower.loc.line

    def type_of(self, variable: Any) -> Any:
        return self._lower.typeof(variable.name)

    def origin(self, variable: Any) -> Origin | None:
        tools = _internal("core.ir_utils:")
        source = tools.guard(tools.get_definition, self._lower.func_ir, variable)
        match getattr(source, "op", None):
            case "getattr":
                return Origin(source.value, attribute=source.attr)
            case "getitem":
                return Origin(source.value, index=source.index)
            case "static_getitem":
                return Origin(source.value, index=source.index_var)
        return None

    def load(self, variable: Any, kind: Any = None) -> Any:
        """The variable's value, as the type `kind` if that is given."""
        value = self._lower.loadvar(variable.name)
        return value if kind is None else self.cast(value, self.type_of(variable), kind)

    def load_slot(self, record: Any, offset: int, kind: Any, is_fixed: bool) -> Any:
        """The value of this type that lies `offset` bytes into a record. An array that stays there is only lent."""
        value = self._builder.load(self._slot(record, offset, kind))
        if is_fixed and isinstance(kind, numba.types.Array):
            return self._builder.insert_value(value, value.type.elements[_OWNER](None), _OWNER)
        self._lower.incref(kind, value)
        return value

    def store_slot(self, record: Any, offset: int, kind: Any, variable: Any) -> None:
        """With no variable, it is emptied."""
        slot = self._slot(record, offset, kind)
        value = self._context.get_constant_null(kind) if variable is None else self.load(variable, kind)
        self._lower.incref(kind, value)
        self._lower.decref(kind, self._builder.load(slot))
        self._builder.store(value, slot)

    def _slot(self, record: Any, offset: int, kind: Any) -> Any:
        pointer_type = self._context.get_value_type(kind).as_pointer()
        return _internal("core.cgutils:pointer_add")(self._builder, self.load(record), offset, pointer_type)

    def cast(self, value: Any, from_type: Any, to_type: Any) -> Any:
        return self._context.cast(self._builder, value, from_type, to_type)

    def constant(self, kind: Any, constant: Any) -> Any:
        value = self._context.get_constant_generic(self._builder, kind, constant)
        self._lower.incref(kind, value)
        return value

    def call(self, dispatcher: Any, *arguments: Any) -> Any:
        """The value of a compiled function of some variables."""
        typing_context = self._context.typing_context
        function = typing_context.resolve_value_type(dispatcher)
        signature = function.get_call_type(typing_context, tuple(map(self.type_of, arguments)), {})
        return self._context.get_function(function, signature)(
            self._builder, list(map(self.load, arguments, signature.args))
        )

    def test(self, predicate: Callable[..., bool], types: Sequence[Any], values: Sequence[Any]) -> Any:
        """Compile a plain function, and give its truth for these values."""
        return self._context.compile_internal(self._builder, predicate, numba.types.boolean(*types), values)

    def is_zero(self, number: Any) -> Any:
        return self._builder.fcmp_ordered("==", number, number.type(0))

    def differ(self, left: Any, right: Any) -> Any:
        return self._builder.icmp_signed("!=", left, right)

    def overflows(self, operation: Any, left: Any, right: Any) -> Any:
        """Whether the sum, difference or product of two int64 values does."""
        instruction = {
            operator.add: self._builder.sadd_with_overflow,
            operator.sub: self._builder.ssub_with_overflow,
            operator.mul: self._builder.smul_with_overflow,
        }[operation]
        return self._builder.extract_value(instruction(left, right), 1)

    def raise_if(self, condition: Any, error: Exception) -> None:
        with self._builder.if_then(condition, likely=False):
            self._lower.return_exception(type(error), error.args, self._lower.loc)


class Checks(Protocol):
    """Told of each statement as it is lowered. It may raise, or add code through its `Lowering`."""

    def set_item(self, target: Any, given: Any) -> None:
        """Before `target[...] = given`."""

    def set_attribute(self, owner: Any, name: str, given: Any) -> bool:
        """Before `owner.name = given`. Returns whether it has done the assignment itself."""

    def get_attribute(self, owner: Any, name: str, result_type: Any) -> Any:
        """Before `owner.name`. Returns the value, or None to leave it to numba."""

    def operate(self, operation: Any, left: Any, right: Any, result_type: Any, in_place: bool) -> None:
        """Before a binary operation, which is one of those in the module `operator`."""

    def after_call(self, function: Any, arguments: Sequence[Any], result: Any, result_type: Any) -> None:
        """`function` is Python's own object, where numba knows it."""


# The checks would be skipped in silence without those that are overridden, and fail
# obscurely without the rest.
_NEEDED_FOR_CHECKS = (
    "core.lowering:Lower.lower_inst",
    "core.lowering:Lower.lower_expr",
    "core.lowering:Lower.return_exception",
    "core.typed_passes:NativeLowering.lowering_class",
    "core.compiler:CompilerBase.compile_extra",
    "core.compiler:CompilerBase.define_pipelines",
    "core.compiler:DefaultPassBuilder.define_nopython_pipeline",
    "core.ir_utils:guard",
    "core.ir_utils:get_definition",
)


@functools.cache
@_needed_for(_USER_CODE)
def checking_pipeline(
    make_checks: Callable[[Lowering], Checks], explain_crash: Callable[[FunctionType, Exception], Exception]
) -> type:
    """A `pipeline_class` of numba's own passes, with these checks added to the lowering."""
    for name in _NEEDED_FOR_CHECKS:
        _internal(name)
    compiler = _internal("core.compiler:")
    plain_pass = _internal("core.typed_passes:NativeLowering")
    members = {"_name": f"fastrl_checks_{id(make_checks)}", "lowering_class": _checking_lower(make_checks)}
    register_pass = _internal("core.compiler_machinery:register_pass")(mutates_CFG=True, analysis_only=False)
    checking_pass = register_pass(type("CheckingPass", (plain_pass,), members))

    class CheckingPipeline(compiler.CompilerBase):  # type: ignore[misc,name-defined]
        def compile_extra(self, function: FunctionType) -> Any:
            try:
                return super().compile_extra(function)
            except (AttributeError, AssertionError, NotImplementedError, TypeError) as error:
                raise explain_crash(function, error) from error

        @_needed_for(_USER_CODE)
        def define_pipelines(self) -> list[Any]:
            pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            positions = {step: position for position, (step, _) in enumerate(pipeline.passes)}
            pipeline.passes[positions[plain_pass]] = checking_pass, "native lowering, with checks"
            pipeline.finalize()
            return [pipeline]

    return CheckingPipeline


def _checking_lower(make_checks: Callable[[Lowering], Checks]) -> type:
    """numba's class for lowering, extended to tell the checks of each statement."""
    item_assignments = _internal("core.ir:SetItem"), _internal("core.ir:StaticSetItem")
    attribute_assignment = _internal("core.ir:SetAttr")

    class CheckingLower(_internal("core.lowering:Lower")):  # type: ignore[misc]
        def lower_inst(self, statement: Any) -> None:
            checks = make_checks(Lowering(self))
            is_done = False
            if isinstance(statement, item_assignments):
                checks.set_item(statement.target, statement.value)
            elif isinstance(statement, attribute_assignment):
                is_done = checks.set_attribute(statement.target, statement.attr, statement.value)
            if not is_done:
                super().lower_inst(statement)

        def lower_expr(self, result_type: Any, expression: Any) -> Any:
            checks = make_checks(Lowering(self))
            if expression.op == "getattr":
                value = checks.get_attribute(expression.value, expression.attr, result_type)
                if value is not None:
                    return value
            elif expression.op == "binop":
                checks.operate(expression.fn, expression.lhs, expression.rhs, result_type, in_place=False)
            elif expression.op == "inplace_binop":
                checks.operate(expression.immutable_fn, expression.lhs, expression.rhs, result_type, in_place=True)
            result = super().lower_expr(result_type, expression)
            if expression.op == "call":
                function = getattr(self.typeof(expression.func.name), "typing_key", None)
                checks.after_call(function, expression.args, result, result_type)
            return result

    return CheckingLower
