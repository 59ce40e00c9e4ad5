"""C++ that makes the compiler spell out a kernel's parameters in a lowered name."""

# The name holds five columns of numbers (pointer, const, count, size, alignment), the builtin types and then
# the full types, all of the element where a parameter is a pointer. Numbers and builtin types are never
# mangled as back references, so a type too exotic to demangle is still packed correctly. Every identifier is
# reserved, since the user's macros (`T`, `N`, `#define int long`) are still in force here.
# C++03 cannot describe anything, so there the name only says that it is C++03.
PROBE_SOURCE = """

#if __cplusplus < 201103L && !defined(__cpp_variadic_templates)
struct __cs_before_cxx11;
#undef decltype
#define decltype(...) __cs_before_cxx11
#else
typedef decltype(0ULL) __cs_n;
template <__cs_n...> struct __cs_numbers;
template <class...> struct __cs_builtins;
template <class...> struct __cs_list {};
template <class __t, __cs_n = __is_enum(__t) + 2 * (__is_class(__t) || __is_union(__t))>
struct __cs_builtin { typedef __t __is; };
template <class __t> struct __cs_builtin<__t, 1> { typedef __underlying_type(__t) __is; };
template <class __t> struct __cs_builtin<__t, 2> { typedef void __is; };
template <class __t> struct __cs_builtin<__t*, 0> { typedef __cs_n __is; };
template <class __t, class __c> struct __cs_builtin<__t __c::*, 0> { typedef void __is; };
template <class __t, class... __u> struct __cs_builtin<__t(__u...), 0> { typedef void __is; };
template <class __t, class = void> struct __cs_size { static constexpr __cs_n __s = 0, __a = 0; };
template <class __t> struct __cs_size<__t, decltype(void(sizeof(__t[1])))> {
  static constexpr __cs_n __s = sizeof(__t), __a = alignof(__t);
};
template <class __t, __cs_n __p, __cs_n __c, __cs_n __k>
struct __cs_element : __cs_builtin<__t>, __cs_size<__t> {
  typedef __t __of;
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
                    __cs_builtins<typename __t::__is...>, __cs_list<typename __t::__of...>> __is;
};
template <class... __t>
__device__ typename __cs_all<__cs_param<__t>...>::__is __cs_describe(void (*)(__t...));
__device__ void __cs_describe(...);
#endif
#if __cplusplus >= 201402L && !defined(__HIPCC_RTC__)
template <class __t> __device__ decltype('a') __cudasnap_signature;
#else
template <class __t> __global__ void __cudasnap_signature() {}
#endif
"""


def probe_expression(kernel_name: str) -> str:
    """The name expression whose lowered name holds this kernel's parameters."""
    return f"&__cudasnap_signature<decltype(__cs_describe({kernel_name}))>"
