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
"""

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
# an aggregate, which can be initialised field by field. An incomplete type has size 0.
_TRAITS = """\
template <class __t, __cs_n = __is_enum(__t) + 2 * (__is_class(__t) || __is_union(__t))>
struct __cs_builtin { typedef __t __is, __field; };
template <class __t> struct __cs_builtin<__t, 1> { typedef __underlying_type(__t) __is, __field; };
template <class __t> struct __cs_builtin<__t, 2> { typedef void __is; typedef __t __field; };
template <class __t> struct __cs_builtin<__t*, 0> { typedef __cs_n __is; typedef void* __field; };
template <class __t, class __c> struct __cs_builtin<__t __c::*, 0> { typedef void __is, __field; };
template <class __t, class... __u> struct __cs_builtin<__t(__u...), 0> { typedef void __is; };
template <class __t, class = void> struct __cs_size { static constexpr __cs_n __s = 0, __a = 0, __open = 0; };
template <class __t> struct __cs_size<__t, decltype(void(sizeof(__t[1])))> {
  static constexpr __cs_n __s = sizeof(__t), __a = alignof(__t);
  static constexpr __cs_n __open = __is_aggregate(__t) && !__is_union(__t) && !__is_empty(__t);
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
  static constexpr __cs_n __cs_p = __p, __cs_c = __c, __cs_k = __k;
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

# The symbol whose name is lowered. A variable costs less to compile than a kernel.
_SYMBOL = """\
#if __cplusplus >= 201402L && !defined(__HIPCC_RTC__)
template <class __t> __device__ decltype('a') __cudasnap_signature;
#else
template <class __t> __global__ void __cudasnap_signature() {}
#endif
"""

PROBE_SOURCE = _OPENING + _TRAITS + _FIELDS + _PARAMETERS + _SYMBOL


def probe_expression(kernel_name: str) -> str:
    """The name expression whose lowered name holds this kernel's parameters."""
    return f"&__cudasnap_signature<decltype(__cs_describe({kernel_name}))>"
