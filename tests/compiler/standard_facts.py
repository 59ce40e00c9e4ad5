"""A source that makes a compiler state each constant, type size and trait of the standard headers.

The names come from the headers themselves, so one that is added there is compared too. Each fact is a device
variable, whose type and value the PTX shows.
"""

import re
from pathlib import Path

from cudasnap._compiler.standard_headers.supplements import INCLUDE_DIR, names_in

INCLUDE = Path(INCLUDE_DIR)
PUBLIC_HEADERS = sorted(
    path.relative_to(INCLUDE).as_posix()
    for path in INCLUDE.rglob("*")
    if path.is_file() and path.parent.name != "cudasnap"
)
C_HEADERS = [name for name in PUBLIC_HEADERS if name.endswith(".h")]
MATH = ("math.h", "cudasnap/math_overloads.h")

NUMBERS = [
    *("bool", "char", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned", "long"),
    *(
        "unsigned long",
        "long long",
        "unsigned long long",
        "wchar_t",
        "char16_t",
        "char32_t",
        "float",
        "double",
    ),
]
TYPES = [
    *("bool", "char", "unsigned", "const volatile long", "float", "double", "void", "int*", "const int&"),
    *("int&&", "int[3][2]", "int(int)", "int Plain::*", "std::nullptr_t", "Plain", "Abstract", "Derived"),
    *("MoveOnly", "Empty", "Either", "Kind", "float4", "__half"),
]
PAIRS = ["int, int", "int&, float", "Derived*, Abstract*", "Abstract, Derived", "Plain&, Plain", "Kind, int"]
LIMITS = [
    *(
        "is_specialized",
        "is_signed",
        "is_integer",
        "is_exact",
        "is_bounded",
        "is_iec559",
        "is_modulo",
        "radix",
    ),
    *(
        "digits",
        "digits10",
        "max_digits10",
        "min_exponent",
        "min_exponent10",
        "max_exponent",
        "max_exponent10",
    ),
    *("has_infinity", "has_quiet_NaN", "has_signaling_NaN", "round_style", "min()", "max()", "lowest()"),
    *("epsilon()", "round_error()", "infinity()", "quiet_NaN()", "denorm_min()"),
]
# The traits that do not take one type of any kind, with what they are given.
ARGUMENTS = {
    **dict.fromkeys(["is_same", "is_base_of", "is_convertible", "is_constructible", "is_assignable"], PAIRS),
    **dict.fromkeys(["is_nothrow_assignable", "is_trivially_assignable"], PAIRS),
    **dict.fromkeys(["conjunction", "disjunction"], ("", "std::true_type, std::false_type")),
    **dict.fromkeys(["make_signed", "make_unsigned"], ("char", "const int", "unsigned long", "Kind")),
    "negation": ["std::true_type", "std::false_type"],
    "alignment_of": ["char", "double", "float4", "Plain"],
    "is_invocable": ["int(int), float", "int(int), int*"],
    "is_invocable_r": ["long, int(int), float", "int*, int(int), int"],
    "invoke_result": ["double(*)(int), char"],
    "common_type": ["int, float", "unsigned, long", "char, short"],
    "conditional": ["true, int, float", "false, int, float"],
    "enable_if": ["true, int"],
    "underlying_type": ["Kind"],
}
OPENING = """
struct Plain { char tag; double value; };
struct Abstract { __host__ __device__ virtual ~Abstract(); __host__ __device__ virtual void f() = 0; };
struct Derived final : Abstract { __host__ __device__ void f() override; };
struct MoveOnly { __host__ __device__ MoveOnly(MoveOnly&&) noexcept; };
struct Empty {};
union Either { int i; float f; };
enum class Kind : short {};

// A number that differs for types that differ, and that both compilers work out without the headers.
template <class T> constexpr long long code = sizeof(T) * 100 + alignof(T) + __is_class(T) * 50;
template <class T> constexpr long long code<const T> = code<T> * 7 + 1;
template <class T> constexpr long long code<volatile T> = code<T> * 7 + 2;
template <class T> constexpr long long code<const volatile T> = code<T> * 7 + 3;
template <class T> constexpr long long code<T*> = code<T> * 7 + 4;
template <class T> constexpr long long code<T&> = code<T> * 7 + 5;
template <class T> constexpr long long code<T&&> = code<T> * 7 + 6;
template <class T, size_t n> constexpr long long code<T[n]> = code<T> * 49 + n;
template <class T, size_t n> constexpr long long code<const T[n]> = code<const T> * 49 + n;
template <class T, size_t n> constexpr long long code<volatile T[n]> = code<volatile T> * 49 + n;
template <class T, size_t n> constexpr long long code<const volatile T[n]> = code<const volatile T> * 49 + n;
template <> constexpr long long code<int(int)> = 1;
template <> constexpr long long code<void> = 2;
template <class T> constexpr long long number = sizeof(T) * 100 + (T(-1) < T(0)) * 10 + (T(0.5) != T(0));
"""


def includes(names):
    return "".join(f"#include <{name}>\n" for name in names)


def _all_in(pattern, *headers):
    text = "".join((INCLUDE / header).read_text() for header in headers)
    return sorted(set(re.findall(pattern, text)))


def _constants():
    # The format macros follow the spelling of int64_t, and have a test of their own.
    names = _all_in(r"#define (?!PRI|__CUDASNAP)(_*[A-Z]\w+) ", *C_HEADERS, "cudasnap/common.h")
    calls = [f"{name}(7)" for name in _all_in(r"#define (\w+_C)\(", "stdint.h")]
    for constant in (*names, *calls, "offsetof(Plain, value)"):
        yield from (constant, f"number<decltype({constant})>")


def _types():
    for header in C_HEADERS:
        is_in_std = "namespace std" in (INCLUDE / header).read_text()
        for declared in _all_in(r"typedef (?!.*__is)(.*?);", header):
            for name in re.findall(r"(\w+)(?:,|$)", declared):
                for spelling in (name, f"std::{name}") if is_in_std else (name,):
                    yield f"alignof({spelling})"
                    yield (
                        f"sizeof({spelling})"
                        if name in ("nullptr_t", "max_align_t")
                        else f"number<{spelling}>"
                    )


def _traits():
    names = names_in("type_traits") - {"remove_cvref_t", "type_identity_t", "aligned_storage_t"}
    for name in sorted(names):
        trait, _, kind = name.rpartition("_")
        if kind in ("v", "t") and trait != "void":
            for arguments in ARGUMENTS.get(trait, TYPES):
                yield f"std::{name}<{arguments}>" if kind == "v" else f"code<std::{name}<{arguments}>>"
    for number in NUMBERS:
        yield from (f"+std::numeric_limits<{number}>::{member}" for member in LIMITS)
    yield "alignof(std::aligned_storage_t<24, 16>)"


def _result_types():
    for name in _all_in(r"(?:UNARY|TEST)\(([a-z]\w+)", *MATH):
        yield from (f"number<decltype(std::{name}({x}))>" for x in ("1.f", "1.", "1", "1ULL"))
    for name in _all_in(r"(?:BINARY|COMPARISON)\(([a-z]\w+)", *MATH):
        for arguments in ("1.f, 1.f", "1., 1.", "1.f, 1.", "1, 1", "1.f, 1", "1L, 1.f"):
            yield from (f"number<decltype({scope}{name}({arguments}))>" for scope in ("", "std::"))
    for arguments in ("1.f, 1.f", "1.f, 1", "1., 1", "1, 1", "1.f, 1."):
        yield from (f"number<decltype({scope}pow({arguments}))>" for scope in ("", "std::"))
    for call in ("abs(1.f)", "abs(1L)", "abs(char(1))", "fma(1.f, 1.f, 1)", "ldexp(1, 1)", "ldexp(1.f, 1L)"):
        yield f"number<decltype(std::{call})>"


C_FACTS = [*_constants(), *_types(), *_result_types()]
FACTS = [*C_FACTS, *_traits()]


def source(facts, headers):
    variables = (f"__device__ auto fact{index} = {fact};\n" for index, fact in enumerate(facts))
    # glibc before 2.35 has no M_PIf and its kin, so there they are compared with the doubles, rounded.
    floats = "".join(f"#define {name}f float({name})\n" for name in _all_in(r"#define (M_\w+)f ", "math.h"))
    for_old_glibc = f"#if defined(__GLIBC__) && !defined(M_PIf)\n{floats}#endif\n"
    return includes([*headers, "cuda_fp16.h"]) + for_old_glibc + OPENING + "".join(variables)


def read(ptx, facts):
    """Each fact's value as the PTX has it. A zero has none."""
    found = re.findall(r"\.global \.align \d+ \.\w+ fact(\d+)(?: = (\S+))?;", ptx)
    assert len(found) == len(facts)
    return {facts[int(index)]: value or "0" for index, value in found}
