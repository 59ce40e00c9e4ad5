"""The probe: C++ that makes the compiler spell out a kernel's parameters in a lowered (mangled) name.

The probe is appended to the user's source, and `decode.py` reads the name. Below, the "element" of a
parameter is the type that it points to, or its own type if it is not a pointer. The name holds four lists:

1. Five columns of numbers: is it a pointer, is the element const, its array length, size and alignment.
2. The builtin type of each element, or void for a class.
3. The full type of each element.
4. The fields of each element, or void where they cannot be read.

The first two are never mangled as back references, so a type too exotic to demangle is still packed
correctly. Every identifier is reserved, and `int` and `float` are spelt with `decltype`, since the user's
macros (`T`, `N`, `#define int long`) are still in force here.

Each kernel gets two symbols, whose names end in the same *label*. Its *probe* has those lists as a template
argument, and its *anchor* has the kernel's address. So a binary alone tells which signature is whose. The
label is the kernel's C++ name and the names of its parameters, in hexadecimal.
"""

import re

from cudasnap._signature.demangle import read_function, without_module_prefix
from cudasnap._signature.names import declared_names, plain_name

PREFIX = "__cudasnap_"
_PROBE, _ANCHOR = PREFIX + "signature_", PREFIX + "kernel_"
ABSENT = "__cs_absent"  # starts the name of the namespace that stands in for a kernel which is not there

# C++03 cannot describe anything, so there the name only says that it is C++03.
_OPENING = """

#if __cplusplus < 201103L && !defined(__cpp_variadic_templates)
struct __cs_before_cxx11;
#undef decltype
#define decltype(...) __cs_before_cxx11
#else
typedef decltype(0ULL) __cs_n;
template <__cs_n...> struct __cs_numbers;
template <class...> struct __cs_builtins;
template <class...> struct __cs_list {};
"""

# `__is` is the builtin type, and `__field` is how the type is reported as a field of a struct. `__open` marks
# an aggregate, which can be initialised field by field. An incomplete type has size 0. The numbers are
# enumerators, since each static member would become a variable in the binary.
_TRAITS = """\
template <class __t, __cs_n = __is_enum(__t) + 2 * (__is_class(__t) || __is_union(__t))>
struct __cs_builtin { typedef __t __is, __field; };
template <class __t> struct __cs_builtin<__t, 1> { typedef __underlying_type(__t) __is, __field; };
template <class __t> struct __cs_builtin<__t, 2> { typedef void __is; typedef __t __field; };
template <class __t> struct __cs_builtin<__t*, 0> { typedef __cs_n __is; typedef void* __field; };
template <class __t, class __c> struct __cs_builtin<__t __c::*, 0> { typedef void __is, __field; };
template <class __t, class... __u> struct __cs_builtin<__t(__u...), 0> { typedef void __is; };
template <class __t, class = void> struct __cs_size { enum : __cs_n { __s = 0, __a = 0, __open = 0 }; };
template <class __t> struct __cs_size<__t, decltype(void(sizeof(__t[1])))> {
  enum : __cs_n { __s = sizeof(__t), __a = alignof(__t) };
  enum : __cs_n { __open = __is_aggregate(__t) && !__is_union(__t) && !__is_empty(__t) };
};
"""

# C++ cannot list a struct's fields, but it can be asked whether `Struct{a, b, c}` is valid. Each of those
# values is a `__cs_only<T>`, which converts to T alone. The compiler descends into nested structs and arrays
# by itself, so each value initialises one innermost field. The conversion to any other type is deleted, not
# just absent, so that a class which can be constructed from a T is not taken for one.
#
# - `__cs_fields` has the fields found so far. While a further `{}` is accepted, there is another field.
# - `__cs_pick` tries each candidate type for that field, common types first. The very first matches no
#   type, so it is accepted only by a class that can be constructed from anything. That ends the search.
# - `__cs_run` adds fields of the picked type, in steps that double, which keeps long arrays cheap. It
#   gives up after 256 fields, since the compiler's time grows with the square of the count.
# - `__cs_end` makes sure that no field is left. One that has no default constructor refuses `{}`.
#
# Nothing here is evaluated, so no struct can turn the probe into a compile error.
_FIELDS = """\
template <class __u, class __f, __cs_n> struct __cs_match {};
template <class __u, class __f> struct __cs_match<__u, __f, 0> { typedef void __no; };
template <class __u> struct __cs_match<__u, __u, 0> { typedef void __yes; };
template <class __u> struct __cs_only {
  template <class __f>
  using __m = __cs_match<__u, typename __cs_builtin<__f>::__field, __cs_size<__f>::__open>;
  template <class __f, typename __m<__f>::__yes* = nullptr> __device__ operator __f() &&;
  template <class __f, typename __m<__f>::__no* = nullptr> __device__ operator __f() && = delete;
};
template <class __t, __cs_n __go, class = __cs_list<>, class = void>
struct __cs_fields { typedef void __is; };
template <class __t, __cs_n __go, class __found, class __step, class = void>
struct __cs_run : __cs_fields<__t, __go, __found> {};
template <class __t, class... __f, class... __u>
struct __cs_run<__t, 1, __cs_list<__f...>, __cs_list<__u...>,
                decltype(void(__t{__cs_only<__f>()..., __cs_only<__u>()...}))>
    : __cs_run<__t, sizeof...(__f) + sizeof...(__u) <= 256, __cs_list<__f..., __u...>,
               __cs_list<__u..., __u...>> {};
template <class __t, class __found, class, class...> struct __cs_pick { typedef void __is; };
template <class __t, class __found, class __x, class __u, class... __r>
struct __cs_pick<__t, __found, __x, __u, __r...> : __cs_pick<__t, __found, void, __r...> {};
template <class __t, class... __f, class __u, class... __r>
struct __cs_pick<__t, __cs_list<__f...>, decltype(void(__t{__cs_only<__f>()..., __cs_only<__u>()})), __u,
                 __r...>
    : __cs_run<__t, !__is_empty(__u), __cs_list<__f..., __u>, __cs_list<__u>> {};
struct __cs_any { template <class __f> __device__ operator __f() &&; };
template <class __t, class __found, class = void> struct __cs_end { typedef __found __is; };
template <class __t, class... __f>
struct __cs_end<__t, __cs_list<__f...>, decltype(void(__t{__cs_only<__f>()..., __cs_any()}))> {
  typedef void __is;
};
template <class __t, class __found, class __x>
struct __cs_fields<__t, 1, __found, __x> : __cs_end<__t, __found> {};
template <class __t, class... __f>
struct __cs_fields<__t, 1, __cs_list<__f...>, decltype(void(__t{__cs_only<__f>()..., {}}))>
    : __cs_pick<__t, __cs_list<__f...>, void, __cs_list<>, decltype(0.f), decltype(0), void*, decltype(0.),
                decltype(0U), decltype(0LL), __cs_n, decltype(0L), decltype(0UL), decltype(!0), decltype('a'),
                unsigned char, signed char, short, unsigned short
#ifdef __CUDA_FP16_TYPES_EXIST__
                , __half, __half2
#endif
#ifdef __CUDA_BF16_TYPES_EXIST__
                , __nv_bfloat16, __nv_bfloat162
#endif
#ifdef __CUDA_FP8_TYPES_EXIST__
                , __nv_fp8_e4m3, __nv_fp8_e5m2
#endif
                > {};
"""

# These strip a parameter down to its element, noting each pointer, const and array extent on the way.
_PARAMETERS = """\
template <class __t, __cs_n __p, __cs_n __c, __cs_n __k>
struct __cs_element : __cs_builtin<__t>, __cs_size<__t> {
  typedef __t __of;
  typedef typename __cs_fields<__t, __cs_size<__t>::__open>::__is __has;
  enum : __cs_n { __cs_p = __p, __cs_c = __c, __cs_k = __k };
};
template <class __t, __cs_n __c, __cs_n __k> struct __cs_plain : __cs_element<__t, 1, __c, __k> {};
template <class __t, __cs_n __c, __cs_n __k>
struct __cs_plain<volatile __t, __c, __k> : __cs_element<__t, 1, __c, __k> {};
template <class __t, __cs_n __k> struct __cs_const : __cs_plain<__t, 0, __k> {};
template <class __t, __cs_n __k> struct __cs_const<const __t, __k> : __cs_plain<__t, 1, __k> {};
template <class __t, __cs_n __k> struct __cs_target : __cs_const<__t, __k> {};
template <class __t, decltype(sizeof 0) __m, __cs_n __k>
struct __cs_target<__t[__m], __k> : __cs_target<__t, __k * __m> {};
template <class __t> struct __cs_param : __cs_element<__t, 0, 0, 1> {};
template <class __t> struct __cs_param<__t*> : __cs_target<__t, 1> {};
template <class __t> struct __cs_param<__t* __restrict__> : __cs_target<__t, 1> {};
template <class __t> struct __cs_param<__t&> : __cs_target<__t, 1> {};
template <class... __t> struct __cs_all {
  typedef __cs_list<__cs_numbers<__t::__cs_p..., __t::__cs_c..., __t::__cs_k..., __t::__s..., __t::__a...>,
                    __cs_builtins<typename __t::__is...>, __cs_list<typename __t::__of...>,
                    __cs_list<typename __t::__has...>> __is;
};
template <class... __t>
__device__ typename __cs_all<__cs_param<__t>...>::__is __cs_describe(void (*)(__t...));
__device__ void __cs_describe(...);
#endif
"""

# What the two symbols are. A variable costs less to compile than a kernel. The anchor is empty in C++03, and
# for HIP, whose kernels have other addresses on the host.
_SYMBOLS = """
#if __cplusplus >= 201402L && !defined(__HIPCC_RTC__)
#define __cs_define(...) __device__ decltype('a') __VA_ARGS__;
#define __cs_instantiate(...) template __device__ decltype('a') __VA_ARGS__;
#else
#define __cs_define(...) __global__ void __VA_ARGS__() {}
#define __cs_instantiate(...) template __global__ void __VA_ARGS__();
#endif
#if (__cplusplus < 201103L && !defined(__cpp_variadic_templates)) || defined(__HIPCC_RTC__)
#define __cs_type_of(...) unsigned
#define __cs_address(...) 0
#else
#define __cs_type_of(...) decltype(+(__VA_ARGS__))
#define __cs_address(...) __VA_ARGS__
#endif
"""

ANCHOR_SOURCE = _SYMBOLS
PROBE_SOURCE = _OPENING + _TRAITS + _FIELDS + _PARAMETERS + _SYMBOLS


class Label:
    """What a probe's name says of its kernel.

    Attributes:
        expression: The kernel's name in C++.
        is_guess: Whether that name was read from the source's text, and not given by the caller.
        declared_names: The parameter names of each declaration that may be the kernel's.
    """

    def __init__(self, expression: str, is_guess: bool, declared_names: list[list[str]]) -> None:
        self.expression = expression
        self.is_guess = is_guess
        self.declared_names = declared_names

    def to_hex(self) -> str:
        lines = ["?" * self.is_guess + self.expression, *map(",".join, self.declared_names)]
        return "\n".join(lines).encode(errors="surrogateescape").hex()

    @staticmethod
    def of_symbol(lowered: str) -> "Label | None":
        """None for a symbol that is neither a probe nor an anchor."""
        match = re.search(rf"(?:{_PROBE}|{_ANCHOR})((?:[0-9a-f]{{2}})+)I", lowered)
        if match is None:
            return None
        first, *others = bytes.fromhex(match[1]).decode(errors="surrogateescape").split("\n")
        return Label(first.removeprefix("?"), first.startswith("?"), [line.split(",") for line in others])


class KernelProbe:
    """The C++ that asks the compiler about one kernel.

    Attributes:
        label: Its name and those of its parameters.
        kernel: The expression for the kernel itself.
        probe, anchor: The expression for each of its two symbols.
        definitions: One line that defines those symbols, to follow PROBE_SOURCE or ANCHOR_SOURCE.
    """

    def __init__(self, expression: str, source: str, *, is_guess: bool = False) -> None:
        self.label = Label(expression, is_guess, declared_names(source, expression))
        suffix = self.label.to_hex()
        is_simple_guess = is_guess and not {"(", "<"} & set(expression)
        self.kernel = f"&::{expression}" if is_simple_guess else expression
        self.probe = f"{_PROBE}{suffix}<decltype(__cs_describe({self.kernel}))>"
        # The type of the parameter chooses among overloads, since C++14 allows no cast here.
        self.anchor = f"{_ANCHOR}{suffix}<__cs_address(&{plain_name(self.kernel)})>"
        self.definitions = (
            (_stand_in(expression, suffix) if is_simple_guess else "")
            + f"template <class> __cs_define({_PROBE}{suffix}) "
            + f"template <__cs_type_of({self.kernel})> __cs_define({_ANCHOR}{suffix})"
        )


def _stand_in(name: str, suffix: str) -> str:
    """Declare a kernel that `::name` finds only if the source has none, as when an `#if` left it out.

    A qualified name is looked for in a namespace first, and behind its using-directives only if it is not
    there. The directive is in an unnamed namespace, so that the source's kernels in those come first too.
    """
    *scopes, last = name.split("::")
    opening = "".join(f"namespace {scope} {{ " for scope in (*scopes, ""))
    declaration = f"namespace {ABSENT}{suffix} {{ __global__ void {last}(); }} "
    return f"{declaration}{opening}using namespace ::{ABSENT}{suffix}; {'} ' * (len(scopes) + 1)}"


def match_probes(entries: list[str], symbols: list[str]) -> dict[str, list[tuple[Label, str]]]:
    """By lowered name, each label that a binary has for a kernel, with its probe or else "".

    Args:
        entries: The lowered names of the binary's kernels.
        symbols: Those of its other symbols. Any but probes and anchors are ignored.
    """
    probes: dict[str, set[str]] = {}
    anchors = []
    for symbol in dict.fromkeys(symbols):
        if PREFIX in symbol and (label := Label.of_symbol(symbol)):
            if _PROBE in symbol:
                probes.setdefault(label.to_hex(), set()).add(symbol)
            else:
                anchors.append((label, symbol))
    by_outline: dict[str, list[str]] = {}
    for entry in entries:
        by_outline.setdefault(_outline(without_module_prefix(entry)), []).append(entry)
    matched: dict[str, list[tuple[Label, str]]] = {}
    for label, anchor in anchors:
        # Linked objects may each have a kernel of one name, and then their probes cannot be told apart.
        probe, *others = probes.get(label.to_hex(), {""})
        if not others and (kernel := _anchored_kernel(anchor, by_outline)):
            matched.setdefault(kernel, []).append((label, probe))
    return matched


_BACK_REFERENCE = r"S([0-9A-Z]*)_"


def _outline(lowered: str) -> str:
    """A lowered name without what changes when it is part of a longer one."""
    return re.sub(_BACK_REFERENCE, "S_", lowered).rstrip("E")


def _anchored_kernel(anchor: str, by_outline: dict[str, list[str]]) -> str | None:
    before, _, inside = re.sub(r"E+(?:vv)?$", "", anchor).partition("IXadL")
    if candidates := by_outline.get(_outline(inside)):
        # Inside the anchor, each reference back is greater by the number of names that come before it.
        shift, theirs = 1 + ("_ZN" in before), _back_references(inside)
        shifted = {
            each: sum(a + shift == b for a, b in zip(_back_references(each), theirs, strict=False))
            for each in candidates
        }
        best, *tied = [each for each in candidates if shifted[each] == max(shifted.values())]
        return None if tied else best
    # An anchor mangles even an `extern "C"` kernel.
    name = read_function(inside)[0].rpartition("::")[2]
    return name if ABSENT not in inside and name in by_outline.get(_outline(name), ()) else None


def _back_references(lowered: str) -> list[int]:
    return [int(digits or "-1", 36) for digits in re.findall(_BACK_REFERENCE, without_module_prefix(lowered))]
